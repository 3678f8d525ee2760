//! Decides how a run ends early, from why it stopped and what is known of its task. No I/O.

use crate::context::StopReason;
use crate::error::{Cleanup, Error, ErrorKind};
use crate::lease::{Release, TaskState};

#[derive(Clone, Copy)]
pub(super) enum Ending {
    Cancel,
    /// Only the lease ends, and this is what becomes of the task.
    Release(Release, Cleanup),
}

impl Ending {
    /// What an error says of the task while this ending is under way.
    pub(super) fn cleanup(self) -> Cleanup {
        match self {
            Self::Cancel => Cleanup::Pending,
            Self::Release(_, cleanup) => cleanup,
        }
    }
}

pub(super) fn decide(reason: StopReason, task: TaskState, keeps_task: bool) -> Ending {
    let (how, cleanup) = match (reason, task) {
        (_, TaskState::Absent) => (Release::Unused, Cleanup::NotNeeded),
        (_, TaskState::Ended) | (StopReason::TakenOver, _) => {
            (Release::Untouched, Cleanup::NotNeeded)
        }
        (_, TaskState::Unread) => (Release::Unused, Cleanup::Kept),
        (StopReason::Dropped, TaskState::Unnamed) => {
            (Release::LostCreateUnreported, Cleanup::Failed)
        }
        (_, TaskState::Unnamed) => (Release::LostCreateReported, Cleanup::Failed),
        (_, TaskState::Active) if keeps_task => (Release::Untouched, Cleanup::Kept),
        (_, TaskState::Active) => return Ending::Cancel,
    };
    Ending::Release(how, cleanup)
}

/// What the service is told. The texts are fixed, because an error's own can hold what the service
/// must not see.
pub(super) fn cancel_reason(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Handler { .. } | ErrorKind::OutcomeUnknown { .. } => {
            "a tool handler failed in the client"
        }
        ErrorKind::MissingToolHandler { .. } => "the client has no handler for a tool",
        ErrorKind::MaxRounds { .. } => "the client's round limit was reached",
        ErrorKind::Timeout { .. } => "the client's timeout passed",
        ErrorKind::Cancelled { .. } => "the client cancelled the run",
        _ => "the run failed in the client",
    }
}
