//! Reads what is stored of a run: its calls, and its outcome.

use serde::Serialize;

use super::database::Row;
use super::failure::Failure;
use super::states::RunState;
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::lease::{CallState, Ledger, LedgerRound, idempotency_key};
use crate::task::{Task, ToolCall, ToolOutput};

/// The columns of a run that [`stored_failure`] needs, as well as all of its own.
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

/// What the key of a run that has ended, or was revoked, gives.
pub(super) fn stored_outcome(row: &Row) -> Result<Task> {
    let state: RunState = row.variant("state")?;
    let error = match state {
        _ if row.flag("is_erased")? => Error::new(ErrorKind::Erased {}),
        RunState::Finished => return row.json("task"),
        _ => stored_error(row)?,
    };
    let cleanup = match state {
        RunState::Canceling if row.flag("is_owned")? => Cleanup::Pending,
        RunState::Canceling => Cleanup::Failed,
        _ if row.flag("was_canceled")? => Cleanup::Confirmed,
        _ => Cleanup::NotNeeded,
    };
    Err(match row.optional_text("task_uuid")? {
        Some(uuid) => error.about_task(&uuid).with_cleanup(cleanup),
        // Only a key that was canceled before any run began has never had a lease.
        None if row.flag("takeover_ms")? => error.after_unclear_create(),
        None => error,
    })
}

fn stored_error(row: &Row) -> Result<Error> {
    Ok(stored_failure(row)?.into_error())
}

/// A run that has failed with no error of its own was abandoned.
pub(super) fn stored_failure(row: &Row) -> Result<Failure> {
    let failure: Option<Failure> = row.json("failure")?;
    Ok(failure.unwrap_or_default().after_calls(row.flag("calls_made")?))
}
