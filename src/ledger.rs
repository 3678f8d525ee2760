//! The ledger: a run's rounds, and how far each call has come. Plain data.

use serde::Serialize;

use crate::task::{ToolCall, ToolOutput, ToolResult};

#[derive(Debug, Default, Serialize)]
pub(crate) struct Ledger {
    /// Oldest first.
    pub(crate) rounds: Vec<LedgerRound>,
}

#[derive(Debug, Serialize)]
pub(crate) struct LedgerRound {
    /// As they came over the wire.
    pub(crate) calls: Vec<ToolCall>,
    /// One for each call.
    pub(crate) states: Vec<CallState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum CallState {
    /// Its handler has not started.
    Waiting,
    /// Its handler has started, and has given no output.
    Started,
    Finished(ToolOutput),
}

impl LedgerRound {
    pub(crate) fn new(calls: Vec<ToolCall>) -> Self {
        Self { states: vec![CallState::Waiting; calls.len()], calls }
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
