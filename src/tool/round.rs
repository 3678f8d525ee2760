//! What the dispatcher needs from a loop: the calls of one round, and a place to keep their state.

use std::time::Duration;

use crate::context::RunContext;
use crate::error::Result;
use crate::lease::{CallResult, CallState, History, RoundKind};
use crate::task::ToolCall;

/// The calls of one interrupt or one reply, and what answering them needs to know of their run.
#[derive(Clone, Copy)]
pub(crate) struct Round<'a> {
    pub(crate) number: u32,
    pub(crate) calls: &'a [ToolCall],
    pub(crate) run: &'a RunContext,
    pub(crate) kind: RoundKind,
}

/// Where a loop keeps the state of a round's calls, each of which is named by its index. An error
/// from a write ends the round.
pub(crate) trait RoundLedger: Sync {
    /// Where the call stands. It is waiting, unless an earlier process had started or finished it.
    fn state(&self, _index: usize) -> CallState {
        CallState::Waiting
    }

    /// What has come before this attempt at the call. `is_same` says whether another call has the same
    /// tool and arguments. A repeat of a call in doubt counts as started from now on.
    fn history(&self, _index: usize, _is_same: impl Fn(&ToolCall) -> bool) -> History {
        History::New
    }

    fn idempotency_key(&self, index: usize) -> String;

    /// Awaited just before a handler starts, with the time that the call's guards took. It fails if
    /// the run has stopped by the time it ends.
    fn start(&self, index: usize, guard_time: Duration) -> impl Future<Output = Result<()>> + Send;

    /// Awaited when the tool has found that a call in doubt did not happen.
    fn take_start_back(&self, _index: usize) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Awaited as soon as a call has its output, whether or not its handler ran.
    fn finish(&self, index: usize, result: &CallResult) -> impl Future<Output = Result<()>> + Send;
}
