//! Reads what is stored of a run: its calls, and its outcome.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::database::Row;
use super::failure::Failure;
use super::states::RunState;
use crate::context::ToolOutcome;
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::lease::{
    CallPosition, CallRecord, CallState, Ledger, LedgerRound, Repeat, Standing, idempotency_key,
};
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
    /// The call as the model made it, but under its tool's own name if the model misspelled that.
    pub call: ToolCall,
    /// How far it has come.
    pub state: CallState,
    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) gives its handler.
    pub idempotency_key: String,
}

/// The column `tool_call`.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum CallColumn {
    /// Release 0.1.2 cannot read this form, and so cannot run a repeat under a new idempotency key.
    Repeat {
        repeats: Repeat,
        call: NamedCall,
    },
    First(NamedCall),
}

#[derive(Serialize, Deserialize)]
struct NamedCall {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    meant_tool: Option<String>,
    #[serde(flatten)]
    call: ToolCall,
}

pub(super) fn call_column(call: &ToolCall, record: &CallRecord) -> Value {
    let call = NamedCall { meant_tool: record.tool.clone(), call: call.clone() };
    json!(match record.repeat {
        Some(repeats) => CallColumn::Repeat { repeats, call },
        None => CallColumn::First(call),
    })
}

/// The column `tool_call` with nothing but the tool's name, and what gives the idempotency key.
pub(super) fn erased_call_column(row: &Row) -> Value {
    let (name, repeat) = match read_call(row) {
        Ok((call, record)) => (record.tool.unwrap_or(call.name), record.repeat),
        Err(_) => (String::new(), None),
    };
    let record = CallRecord { repeat, ..CallRecord::new(CallState::Started) };
    call_column(&ToolCall::new("", name, json!({})), &record)
}

fn read_call(row: &Row) -> Result<(ToolCall, CallRecord)> {
    let (NamedCall { meant_tool: tool, call }, repeat) = match row.json("tool_call")? {
        CallColumn::Repeat { repeats, call } => (call, Some(repeats)),
        CallColumn::First(call) => (call, None),
    };
    let (output, has_started) =
        (row.json::<Option<ToolOutput>>("output")?, row.flag("has_started")?);
    let reason = output.as_ref().and_then(ToolOutput::reason);
    let standing = match (row.flag("is_uncertain")?, row.json("resolution")?) {
        (true, Value::Null) => Standing::InDoubt,
        (true, Value::Object(_)) => Standing::Resolved,
        _ if !has_started && reason == Some(ToolOutcome::Deferred.as_str()) => Standing::Deferred,
        _ => Standing::Closed,
    };
    let state = match output {
        Some(output) => CallState::Finished(output),
        None if has_started => CallState::Started,
        None => CallState::Waiting,
    };
    Ok((call, CallRecord { state, standing, tool, repeat }))
}

fn position(row: &Row) -> Result<CallPosition> {
    let (round, index) = (row.number("round")?, row.number("place")?);
    Ok(CallPosition { round: round.try_into().unwrap_or(0), index: index.try_into().unwrap_or(0) })
}

impl StoredCall {
    pub(super) fn read(row: &Row) -> Result<Self> {
        let (mut call, CallRecord { state, tool, .. }) = read_call(row)?;
        call.name = tool.unwrap_or(call.name);
        Ok(Self { round: position(row)?.round, call, state, idempotency_key: call_key(row)? })
    }
}

/// The idempotency key of a row of the calls' table.
pub(super) fn call_key(row: &Row) -> Result<String> {
    let repeat = read_call(row).ok().and_then(|(_, record)| record.repeat);
    let first = repeat.map_or(position(row)?, |repeat| repeat.first);
    Ok(idempotency_key(row.text("run_id")?, first))
}

/// `rows` are the calls of one run, in order.
pub(super) fn read_ledger(rows: &[Row]) -> Result<Ledger> {
    let mut ledger = Ledger::default();
    for rows in rows.chunk_by(|one, next| one.number("round").ok() == next.number("round").ok()) {
        let (mut number, mut was_reopened) = (0, false);
        for row in rows {
            number = position(row)?.round;
            was_reopened |= row.optional_text("resolution")?.is_some()
                && row.optional_text("output")?.is_none();
        }
        let (calls, records) = rows.iter().map(read_call).collect::<Result<_>>()?;
        ledger
            .rounds
            .push(LedgerRound { was_reopened, ..LedgerRound::new(number, calls, records) });
    }
    Ok(ledger)
}

/// What the key of a run that has ended, or was revoked, gives.
pub(super) fn stored_outcome(row: &Row) -> Result<Task> {
    let state: RunState = row.variant("state")?;
    let task_uuid = row.optional_text("task_uuid")?;
    let error = match state {
        _ if row.flag("is_erased")? => Error::new(ErrorKind::Erased {}),
        RunState::Finished => return row.json("task"),
        _ => stored_failure(row)?.into_error(task_uuid.as_deref()),
    };
    let cleanup = match state {
        RunState::Canceling if row.flag("is_owned")? => Cleanup::Pending,
        RunState::Canceling => Cleanup::Failed,
        RunState::Failed if row.flag("was_canceled")? => Cleanup::Confirmed,
        _ => error.cleanup(),
    };
    let error = error.with_key_spent(row.optional_text("run_key")?.is_some());
    Err(match task_uuid {
        Some(uuid) => error.about_task(&uuid).with_cleanup(cleanup),
        None => error,
    })
}

/// A run that has failed with no error of its own was abandoned.
pub(super) fn stored_failure(row: &Row) -> Result<Failure> {
    let failure: Option<Failure> = row.json("failure")?;
    // Only a key that was canceled before any run began has never had a lease.
    let is_unclear_create = row.optional_text("task_uuid")?.is_none() && row.flag("takeover_ms")?;
    Ok(failure
        .unwrap_or_default()
        .after_calls(row.flag("calls_made")?)
        .leaving_task(is_unclear_create))
}
