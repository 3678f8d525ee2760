//! What a run asks and tells its lease.

use std::any::Any;
use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::context::{Grace, RunContext, StopReason};
use crate::error::{Cleanup, Error, Result};
use crate::http::RateLimitHook;
use crate::task::{Task, TaskRequest, TaskStatus};
use crate::tool::{CallStore, LedgerRound};

/// Makes a client's leases. None of them holds anything before [`Lease::acquire`].
pub(crate) trait Leases: Any + Send + Sync {
    /// `earlier_tasks` are the uuids of the tasks that a typed run has had before this one, oldest first.
    fn for_new_task(
        &self,
        key: Option<&str>,
        request: &TaskRequest,
        earlier_tasks: &[String],
        context: &Arc<RunContext>,
        cleanup: CleanupSettings,
    ) -> Result<Box<dyn Lease>>;

    fn for_resume(
        &self,
        uuid: &str,
        context: &Arc<RunContext>,
        cleanup: CleanupSettings,
    ) -> Result<Box<dyn Lease>>;
}

/// The right to work on one task. Any of its futures may be dropped at any point.
///
/// The methods are in the order in which a run calls them. Each default is for a lease that stores nothing.
pub(crate) trait Lease: CallStore {
    /// Waits for a slot, and until no other run works on the task. Time in the queue for a slot does not
    /// count against the run's timeout, while any other wait does.
    fn acquire(&mut self) -> BoxFuture<'_, Result<Grant>>;

    /// What may free a slot when the service refuses a create with 429.
    fn on_rate_limit(&self) -> Option<RateLimitHook> {
        None
    }

    /// Takes the uuid of the new task. Returns `false` if another run has resumed that task first, which
    /// makes this lease void.
    fn record_task<'a>(&'a mut self, uuid: &'a str) -> BoxFuture<'a, Result<bool>>;

    /// Ends the lease of a task that has ended, and returns the run's outcome.
    fn finish(&mut self, task: Task) -> BoxFuture<'_, Result<Task>> {
        Box::pin(ready(Ok(task)))
    }

    /// Takes the error that ends the run. Returns what is to be added to it after the clean-up.
    fn record_failure(&mut self, _error: &Error) -> AmendError {
        Box::new(|error| Box::pin(ready(error)))
    }

    /// Is polled for as long as the clean-up goes on in the background, and never ends.
    fn keep_alive(&self) -> BoxFuture<'static, ()> {
        Box::pin(pending())
    }

    /// Whether a run that has stopped for `reason` leaves its task active. `is_wanted` is the caller's wish.
    fn keeps_task(&self, _reason: StopReason, is_wanted: bool) -> bool {
        is_wanted
    }

    /// Returns whether the task is still this run's to cancel. `has_failed_to_read` says that the last read
    /// of the task has failed.
    fn begin_cancel(&mut self, _has_failed_to_read: bool) -> BoxFuture<'_, Result<bool>> {
        Box::pin(ready(Ok(true)))
    }

    /// Ends the lease after a cancel, whose outcome is `None` if it has failed. Returns whether the lease surely
    /// held to its end, so that no other run can count the task's cost.
    fn end_cancel<'a>(&'a mut self, _outcome: Option<&'a CancelOutcome>) -> BoxFuture<'a, bool> {
        Box::pin(ready(true))
    }

    /// Ends the lease with no cancel.
    fn release(&mut self, _how: Release) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}

pub(crate) type AmendError = Box<dyn FnOnce(Error) -> BoxFuture<'static, Error> + Send>;

/// Where the work stands when a lease is acquired.
#[derive(Default)]
pub(crate) struct Grant {
    /// Set if an earlier run has done all the work.
    pub(crate) outcome: Option<Result<Task>>,
    pub(crate) task: TaskState,
    pub(crate) task_uuid: Option<String>,
    /// The rounds that earlier runs have begun, oldest first.
    pub(crate) rounds: Vec<LedgerRound>,
}

/// What a run knows of its task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TaskState {
    /// There is none: it was never made, or the service does not know it.
    #[default]
    Absent,
    /// It may exist, but its uuid is not known: the create is in flight, or its reply was lost.
    Unnamed,
    /// It is to be resumed, and has not been read, so it may not be the caller's at all.
    Unread,
    Active,
    Ended,
}

/// Why a lease ends with no cancel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Release {
    /// The run did nothing, so everything is put back as it was.
    Unused,
    /// The task stays as it is.
    Untouched,
    /// A create may have made a task, and the caller is told so.
    LostCreateReported,
    /// A create may have made a task, and no caller has heard of it.
    LostCreateUnreported,
}

/// The options of a run that say how its task is canceled.
#[derive(Clone, Copy)]
pub(crate) struct CleanupSettings {
    /// How long the caller waits for the clean-up.
    pub(crate) timeout: Duration,
    pub(crate) grace: Grace,
    pub(crate) poll_interval: Duration,
}

/// What became of a task that was to be canceled.
pub(crate) enum CancelOutcome {
    Canceled,
    /// A read after the refused cancel has shown it as ended.
    Ended(Box<Task>),
    /// The service does not know it, or it cannot be read.
    Gone,
}

impl CancelOutcome {
    pub(crate) fn cleanup(&self) -> Cleanup {
        match self {
            Self::Canceled => Cleanup::Confirmed,
            // An attempt whose reply was lost may have canceled it.
            Self::Ended(task) if task.status == TaskStatus::CANCELED => Cleanup::Confirmed,
            Self::Ended(_) | Self::Gone => Cleanup::NotNeeded,
        }
    }
}
