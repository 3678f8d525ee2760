//! Reads what is stored of a run: its calls, and its outcome.

use serde::Serialize;

use super::database::Row;
use super::failure::Failure;
use super::states::RunState;
use crate::error::{Cleanup, Error, Result};
use crate::lease::{CallState, Ledger, LedgerRound, idempotency_key};
use crate::task::{Task, ToolCall, ToolOutput};

/// The columns of a run that [`stored_error`] needs, as well as all of its own.
pub(super) const RUN_COLUMNS: &str = "*, (SELECT COUNT(*) FROM aist_journal_calls
    WHERE run_id = id AND (has_started = 1 OR output IS NOT NULL)) AS calls_made";

/// One call of a [`StoredRun`](crate::journal::StoredRun).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredCall {
    /// Its round, counted from 1.
    pub round: u32,
    /// The call, as the model made it.
    pub call: ToolCall,
    /// How far it has come.
    pub state: CallState,
    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) gives its handler.
    pub idempotency_key: String,
}

impl StoredCall {
    pub(super) fn read(row: &Row) -> Result<Self> {
        let round = row.number("round")?.try_into().unwrap_or(0);
        let state = match row.json::<Option<ToolOutput>>("output")? {
            Some(output) => CallState::Finished(output),
            None if row.flag("has_started")? => CallState::Started,
            None => CallState::Waiting,
        };
        Ok(Self { round, call: row.json("tool_call")?, state, idempotency_key: call_key(row)? })
    }
}

/// The idempotency key of a row of the calls' table.
pub(super) fn call_key(row: &Row) -> Result<String> {
    let [round, place] = ["round", "place"].map(|column| row.number(column));
    let (round, place) = (round?.try_into().unwrap_or(0), place?.try_into().unwrap_or(0));
    Ok(idempotency_key(row.text("run_id")?, round, place))
}

/// `rows` are the calls of one run, in order.
pub(super) fn read_ledger(rows: &[Row]) -> Result<Ledger> {
    let mut ledger = Ledger::default();
    for row in rows {
        let StoredCall { round, call, state, .. } = StoredCall::read(row)?;
        if row.flag("is_uncertain")? {
            ledger.uncertain_calls.push(call.clone());
        }
        match ledger.rounds.last_mut().filter(|latest| latest.number == round) {
            Some(latest) => {
                latest.calls.push(call);
                latest.states.push(state);
            }
            None => ledger.rounds.push(LedgerRound {
                number: round,
                calls: vec![call],
                states: vec![state],
            }),
        }
    }
    Ok(ledger)
}

/// What the key of a run that has ended gives.
pub(super) fn stored_outcome(row: &Row) -> Result<Task> {
    if row.variant::<RunState>("state")? == RunState::Finished {
        return row.json("task");
    }
    let cleanup = if row.flag("was_canceled")? { Cleanup::Confirmed } else { Cleanup::NotNeeded };
    let error = stored_error(row)?.with_cleanup(cleanup);
    Err(row.optional_text("task_uuid")?.iter().fold(error, |error, uuid| error.about_task(uuid)))
}

/// A run that has failed with no error of its own was abandoned.
pub(super) fn stored_error(row: &Row) -> Result<Error> {
    let failure: Option<Failure> = row.json("failure")?;
    Ok(failure.unwrap_or_default().into_error(row.flag("calls_made")?))
}
