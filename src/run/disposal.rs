//! Decides what becomes of the task of a run that stopped. No I/O.

use crate::stop::StopReason;

/// What a run knows of its task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum TaskState {
    /// There is none: it was never made, it has ended, or the service does not know it.
    #[default]
    Absent,
    /// It may exist, but its uuid is not known: the create is in flight, or its reply was lost.
    Unnamed,
    /// It is to be resumed, and has not been read, so it may not be the caller's at all.
    Unread,
    Active,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Disposal {
    Cancel,
    Keep,
    NothingToDo,
}

pub(super) fn disposal(
    reason: StopReason,
    task: TaskState,
    keeps_on_error: bool,
    is_keyed: bool,
) -> Disposal {
    match (reason, task) {
        (_, TaskState::Absent) | (StopReason::TakenOver, _) => Disposal::NothingToDo,
        (StopReason::Detached, _) | (_, TaskState::Unread) => Disposal::Keep,
        // The key leads the next try back to this task.
        (StopReason::Dropped | StopReason::OutOfReach, _) if is_keyed => Disposal::Keep,
        _ if keeps_on_error => Disposal::Keep,
        _ => Disposal::Cancel,
    }
}
