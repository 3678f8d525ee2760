//! Decides how a run ends, from why it stopped and what is known of its task. No I/O.

use crate::context::StopReason;
use crate::error::Cleanup;
use crate::lease::TaskState;
use crate::task::Task;

/// Why a run is over.
#[derive(Clone, Copy)]
pub(super) enum Cause<'a> {
    TaskEnded(&'a Task),
    Stopped(StopReason),
    /// It has no task to see to: its outcome was stored already, it has answered an approved call, or
    /// another run has its task.
    NothingLeft,
}

/// What is done with the task and with the run's record.
#[derive(Clone, Copy)]
pub(super) enum Ending<'a> {
    /// Store the task, and free its slot.
    Store(&'a Task),
    Cancel,
    /// Leave the task and its record to the next owner.
    Release,
    /// Put the record back as it was before this run asked for it.
    Withdraw,
    /// Tell the caller that a task may exist, and free the key.
    ReportLostCreate,
    /// Store that a task may exist, for the key's next use to be told.
    StoreLostCreate,
}

/// Gives the ending, and what an error says of the task while that ending is under way.
pub(super) fn decide(
    cause: Cause<'_>,
    task: TaskState,
    keeps_on_error: bool,
    is_keyed: bool,
) -> (Ending<'_>, Cleanup) {
    use StopReason::{Abandoned, Detached, Dropped, OutOfReach, Revoked, TakenOver};
    let reason = match cause {
        Cause::TaskEnded(task) => return (Ending::Store(task), Cleanup::NotNeeded),
        Cause::NothingLeft => return (Ending::Release, Cleanup::NotNeeded),
        Cause::Stopped(reason) => reason,
    };
    let keep = (Ending::Release, Cleanup::Kept);
    match (reason, task) {
        (_, TaskState::Absent) => (Ending::Withdraw, Cleanup::NotNeeded),
        (_, TaskState::Ended) | (TakenOver, _) => (Ending::Release, Cleanup::NotNeeded),
        (_, TaskState::Unread) => (Ending::Withdraw, Cleanup::Kept),
        (Dropped | Abandoned, TaskState::Unnamed) => (Ending::StoreLostCreate, Cleanup::Failed),
        (_, TaskState::Unnamed) => (Ending::ReportLostCreate, Cleanup::Failed),
        (Detached, TaskState::Active) => keep,
        // The key leads the next try back to this task.
        (Dropped | OutOfReach, TaskState::Active) if is_keyed => keep,
        (_, TaskState::Active) if keeps_on_error && !matches!(reason, Abandoned | Revoked) => keep,
        (_, TaskState::Active) => (Ending::Cancel, Cleanup::Pending),
    }
}
