//! The calls of a run, as they are stored.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::from_json;
use crate::context::ToolOutcome;
use crate::error::Result;
use crate::journal::database::{Sql, row, sql};
use crate::lease::{
    CallPosition, CallRecord, CallState, Ledger, LedgerRound, Repeat, Standing, idempotency_key,
};
use crate::task::{ToolCall, ToolOutput};

/// One call of a [`StoredRun`](crate::journal::StoredRun).
///
/// Needs the feature `sqlite` or `postgres`.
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

row! {
    pub(in crate::journal) struct CallRow {
        run_id: String,
        round: i64,
        index_in_round: i64 = sql!("place"),
        tool_call: String,
        has_started: bool,
        output: Option<String>,
        is_uncertain: bool,
        /// What a person has found out about it.
        resolution: Option<String>,
        is_in_doubt: bool = is_call_in_doubt(),
    }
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

/// The SQL for the stages `Started` and `InDoubt`, in the words of the index that serves it.
pub(in crate::journal) fn is_call_in_doubt() -> Sql {
    sql!("(has_started = 1 AND (output IS NULL OR (is_uncertain = 1 AND resolution IS NULL)))")
}

/// The SQL for one call. The column `place` is its index in its round.
pub(in crate::journal) fn is_call_at(
    run_id: &str,
    CallPosition { round, index }: CallPosition,
) -> Sql {
    sql!("run_id = {run_id} AND round = {round} AND place = {index}", run_id, round, index)
}

pub(in crate::journal) fn call_column(
    call: &ToolCall,
    meant_tool: Option<String>,
    repeat: Option<Repeat>,
) -> Value {
    let call = NamedCall { meant_tool, call: call.clone() };
    json!(match repeat {
        Some(repeats) => CallColumn::Repeat { repeats, call },
        None => CallColumn::First(call),
    })
}

/// `rows` are the calls of one run, in order.
pub(in crate::journal) fn read_ledger(rows: &[CallRow]) -> Result<Ledger> {
    let mut ledger = Ledger::default();
    for rows in rows.chunk_by(|one, next| one.round == next.round) {
        let number = rows.first().map_or(0, |row| row.position().round);
        let (calls, records) = rows.iter().map(CallRow::read).collect::<Result<_>>()?;
        let was_reopened = rows.iter().any(|row| row.resolution.is_some() && row.output.is_none());
        ledger
            .rounds
            .push(LedgerRound { was_reopened, ..LedgerRound::new(number, calls, records) });
    }
    Ok(ledger)
}

impl CallRow {
    /// The SQL for this row.
    pub(in crate::journal) fn is_this_row(&self) -> Sql {
        is_call_at(&self.run_id, self.position())
    }

    pub(in crate::journal) fn idempotency_key(&self) -> String {
        idempotency_key(&self.run_id, self.repeat().map_or(self.position(), |repeat| repeat.first))
    }

    pub(in crate::journal) fn to_stored_call(&self) -> Result<StoredCall> {
        let (mut call, CallRecord { state, tool, .. }) = self.read()?;
        call.name = tool.unwrap_or(call.name);
        Ok(StoredCall {
            round: self.position().round,
            call,
            state,
            idempotency_key: self.idempotency_key(),
        })
    }

    /// The column `tool_call` with nothing but the tool's name, and what gives the idempotency key.
    pub(in crate::journal) fn erased_column(&self) -> Value {
        let name = self.to_stored_call().map(|stored| stored.call.name).unwrap_or_default();
        call_column(&ToolCall::new("", name, json!({})), None, self.repeat())
    }

    fn position(&self) -> CallPosition {
        CallPosition {
            round: self.round.try_into().unwrap_or(0),
            index: self.index_in_round.try_into().unwrap_or(0),
        }
    }

    fn repeat(&self) -> Option<Repeat> {
        self.read().ok()?.1.repeat
    }

    fn read(&self) -> Result<(ToolCall, CallRecord)> {
        let (NamedCall { meant_tool: tool, call }, repeat) = match from_json(Some(&self.tool_call))?
        {
            CallColumn::Repeat { repeats, call } => (call, Some(repeats)),
            CallColumn::First(call) => (call, None),
        };
        let output: Option<ToolOutput> = from_json(self.output.as_deref())?;
        let reason = output.as_ref().and_then(ToolOutput::reason);
        let is_deferred = !self.has_started && reason == Some(ToolOutcome::Deferred.as_str());
        let standing = match from_json(self.resolution.as_deref())? {
            Value::Null if self.is_uncertain => Standing::InDoubt,
            Value::Object(_) if self.is_uncertain => Standing::Resolved,
            _ if is_deferred => Standing::Deferred,
            _ => Standing::Closed,
        };
        let state = match output {
            Some(output) => CallState::Finished(output),
            None if self.has_started => CallState::Started,
            None => CallState::Waiting,
        };
        Ok((call, CallRecord { state, standing, tool, repeat }))
    }
}
