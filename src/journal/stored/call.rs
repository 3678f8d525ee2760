//! The calls of a run, as they are stored.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::from_json;
use crate::error::Result;
use crate::journal::database::{Sql, row, sql};
use crate::task::{ReportedCall, ToolCall, ToolOutcome, ToolOutput};
use crate::tool::{CallPosition, CallRecord, LedgerRound, RepeatLink, Stage};

/// How far a call has come.
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// Its handler has not started, or its tool only reads.
    Waiting,
    /// Its handler has started, and has returned no output. It may have had its effect.
    Started,
    /// It has this output.
    Finished(ToolOutput),
}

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
    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) returns in its handler.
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
    Repeat { repeats: RepeatLink, call: NamedCall },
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

pub(in crate::journal) fn call_column(record: &CallRecord) -> Value {
    let meant_tool = (*record.tool != record.call.name).then(|| record.tool.to_string());
    column(NamedCall { meant_tool, call: ToolCall::clone(&record.call) }, record.repeat)
}

fn column(call: NamedCall, repeat: Option<RepeatLink>) -> Value {
    json!(match repeat {
        Some(repeats) => CallColumn::Repeat { repeats, call },
        None => CallColumn::First(call),
    })
}

/// `rows` are the calls of one run, in order.
pub(in crate::journal) fn read_rounds(rows: &[CallRow]) -> Result<Vec<LedgerRound>> {
    let read_round = |rows: &[CallRow]| {
        Ok(LedgerRound {
            number: rows.first().map_or(0, |row| row.position().round),
            records: rows.iter().map(CallRow::read).collect::<Result<_>>()?,
        })
    };
    rows.chunk_by(|one, next| one.round == next.round).map(read_round).collect()
}

impl CallRow {
    /// The SQL for this row.
    pub(in crate::journal) fn is_this_row(&self) -> Sql {
        is_call_at(&self.run_id, self.position())
    }

    pub(in crate::journal) fn idempotency_key(&self) -> String {
        self.repeat().map_or(self.position(), |repeat| repeat.first).idempotency_key(&self.run_id)
    }

    pub(in crate::journal) fn to_stored_call(&self) -> Result<StoredCall> {
        let CallRecord { call, tool, stage, .. } = self.read()?;
        let mut call = Arc::unwrap_or_clone(call);
        call.name = tool.to_string();
        let state = match stage {
            Stage::Waiting => CallState::Waiting,
            Stage::Started => CallState::Started,
            Stage::Answered(output) | Stage::InDoubt(output) | Stage::Deferred(output) => {
                CallState::Finished(output)
            }
        };
        Ok(StoredCall {
            round: self.position().round,
            call,
            state,
            idempotency_key: self.idempotency_key(),
        })
    }

    /// The call under its tool's own name. If the row cannot be read, a stand-in with no name.
    pub(in crate::journal) fn call_or_stand_in(&self) -> ToolCall {
        self.to_stored_call()
            .map_or_else(|_| ToolCall::new("", "", json!({})), |stored| stored.call)
    }

    /// What the report of a replay says of a call that is in doubt.
    pub(in crate::journal) fn to_reported_call(&self) -> ReportedCall {
        let call = self.call_or_stand_in();
        let abandoned =
            ReportedCall::abandoned(&call, self.position().round, self.idempotency_key());
        ReportedCall { is_in_doubt: true, ..abandoned }
    }

    /// The column `tool_call` with nothing but the tool's name, and what the idempotency key is made from.
    pub(in crate::journal) fn erased_column(&self) -> Value {
        let name = self.call_or_stand_in().name;
        column(
            NamedCall { meant_tool: None, call: ToolCall::new("", name, json!({})) },
            self.repeat(),
        )
    }

    fn position(&self) -> CallPosition {
        CallPosition {
            round: self.round.try_into().unwrap_or(0),
            index: self.index_in_round.try_into().unwrap_or(0),
        }
    }

    fn repeat(&self) -> Option<RepeatLink> {
        self.read().ok()?.repeat
    }

    fn read(&self) -> Result<CallRecord> {
        let (NamedCall { meant_tool, call }, repeat) = match from_json(Some(&self.tool_call))? {
            CallColumn::Repeat { repeats, call } => (call, Some(repeats)),
            CallColumn::First(call) => (call, None),
        };
        let resolution: Value = from_json(self.resolution.as_deref())?;
        let is_deferral = |output: &ToolOutput| {
            !self.has_started && output.reason() == Some(ToolOutcome::Deferred.as_str())
        };
        let stage = match from_json(self.output.as_deref())? {
            Some(output) if self.is_in_doubt => Stage::InDoubt(output),
            Some(output) if is_deferral(&output) => Stage::Deferred(output),
            Some(output) => Stage::Answered(output),
            None if self.has_started => Stage::Started,
            None => Stage::Waiting,
        };
        let tool = meant_tool.as_deref().unwrap_or(&call.name).into();
        let is_unread = self.is_uncertain && resolution.is_object();
        let was_reopened = self.resolution.is_some() && self.output.is_none();
        let record = CallRecord::new(self.position(), tool, call);
        Ok(CallRecord { stage, repeat, is_unread, was_reopened, ..record })
    }
}
