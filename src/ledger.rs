//! The ledger: a run's rounds, and how far each call has come. It is plain data in memory. With a
//! journal, each change is also an [`Entry`] in the run's [`Record`].

#![cfg_attr(
    not(any(feature = "sqlite", feature = "postgres")),
    expect(dead_code, unreachable_pub, reason = "only a journal reads entries")
)]

use std::fmt::Display;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::task::{Task, ToolCall, ToolOutput, ToolResult};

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

/// A call that a guard has put off for approval, with what its handler will need to know.
#[derive(Serialize, Deserialize)]
pub(crate) struct Deferral {
    /// As the guard saw it, so mended.
    pub(crate) call: ToolCall,
    pub(crate) message: String,
    pub(crate) round: u32,
    pub(crate) task_uuid: String,
    pub(crate) idempotency_key: String,
}

/// The durable copy of one run. The journal implements it, so that the driver needs no feature gate.
pub(crate) trait Record: Send + Sync {
    /// The same in every process that works on the run.
    fn id(&self) -> &str;

    fn is_keyed(&self) -> bool;

    /// Commits `entry`, unless another process has taken the run over. Entries are written in the
    /// order of these calls, even if their futures are dropped.
    fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>>;

    /// Fails if another process has taken the run over.
    fn check_owner(&self) -> BoxFuture<'static, Result<()>>;

    /// Keeps `error` for the entries that end the run, so that its key gives it again.
    fn note_failure(&self, error: &Error);
}

pub(crate) enum Entry<'a> {
    TaskCreated {
        uuid: &'a str,
    },
    /// The call at `index` of a round has come to `state`.
    Call {
        round: u32,
        calls: &'a [ToolCall],
        index: usize,
        state: &'a CallState,
        deferral: Option<&'a Deferral>,
    },
    /// The task is to be canceled, by this process or the next.
    CancelOwed,
    /// The task has ended by itself.
    Finished(&'a Task),
    /// The task has ended, or is gone, without a result that the run can use.
    Failed {
        was_canceled: bool,
    },
    /// The task stays as it is, for the next owner.
    Released,
    /// A create may have made a task, and no caller has been told.
    CreateLost,
    /// There is nothing to remember, so the key is free again.
    Discarded,
}

/// `ledger_id` is the record's id or, without a journal, the run's.
pub(crate) fn idempotency_key(ledger_id: impl Display, round: u32, index: usize) -> String {
    format!("{ledger_id}-{round}-{index}")
}

impl LedgerRound {
    pub(crate) fn new(calls: Vec<ToolCall>) -> Self {
        Self { states: vec![CallState::Waiting; calls.len()], calls }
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
