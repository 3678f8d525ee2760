//! The *ledger* lists a run's rounds, and how far each call has come. It is plain data.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::task::{ToolCall, ToolOutput, ToolResult};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Oldest first.
    pub(crate) rounds: Vec<LedgerRound>,
    /// The calls that may have had their effect, though the model got a tool error for them.
    pub(crate) uncertain_calls: Vec<ToolCall>,
}

#[derive(Debug)]
pub(crate) struct LedgerRound {
    /// Counted from 1.
    pub(crate) number: u32,
    /// As they came over the wire.
    pub(crate) calls: Vec<ToolCall>,
    /// One for each call.
    pub(crate) states: Vec<CallState>,
}

/// How far a call has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// Its handler has not started.
    Waiting,
    /// Its handler has started, and has given no output. It may have had its effect.
    Started,
    /// It has this output.
    Finished(ToolOutput),
}

#[derive(Clone, Copy)]
pub(crate) enum CallChange<'a> {
    /// Its handler is about to start.
    Started,
    /// It was marked as started, but the run stopped before its handler did start.
    NeverStarted,
    Finished(&'a CallResult),
}

/// A call's output, with what a later owner of the run must know about it.
pub(crate) struct CallResult {
    pub(crate) output: ToolOutput,
    /// The output is a tool error, and yet the call may have had its effect.
    pub(crate) is_uncertain: bool,
    pub(crate) deferral: Option<Box<Deferral>>,
}

/// A call that a guard has put off for approval, with what its handler will need to know.
#[derive(Serialize, Deserialize)]
pub(crate) struct Deferral {
    /// With its arguments mended, as the guard saw it.
    pub(crate) call: ToolCall,
    pub(crate) message: String,
    /// What the guard stored with it, for the application.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<serde_json::Value>,
    pub(crate) round: u32,
    pub(crate) task_uuid: String,
    pub(crate) idempotency_key: String,
}

/// What it means when a guard defers a call.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum OnDefer {
    /// It is a fault, since there is no journal to store the call in.
    #[default]
    Fail,
    Store,
    /// The call is being approved, so it goes on.
    Allow,
}

impl OnDefer {
    pub(crate) fn has_journal(self) -> bool {
        self != Self::Fail
    }
}

/// `ledger_id` is the record's id or, without a journal, the run's.
pub(crate) fn idempotency_key(ledger_id: impl Display, round: u32, index: usize) -> String {
    format!("{ledger_id}-{round}-{index}")
}

impl LedgerRound {
    pub(crate) fn new(number: u32, calls: Vec<ToolCall>) -> Self {
        Self { number, states: vec![CallState::Waiting; calls.len()], calls }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.states.iter().all(|state| matches!(state, CallState::Finished(_)))
    }

    /// The results of the calls that have finished, in the calls' order.
    pub(crate) fn results(&self) -> Vec<ToolResult> {
        let result = |(call, state): (&ToolCall, &CallState)| match state {
            CallState::Finished(output) => Some(ToolResult::new(&call.id, output.clone())),
            CallState::Waiting | CallState::Started => None,
        };
        self.calls.iter().zip(&self.states).filter_map(result).collect()
    }
}
