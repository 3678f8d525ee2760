//! What a run may ask of a lease, and what it gets back.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::context::RunContext;
use crate::error::{Cleanup, Error, Result};
use crate::task::{Task, TaskRequest};
use crate::tool::{CallStore, LedgerRound};

/// Where a client's leases come from.
pub(crate) trait Leases: Send + Sync {
    /// Makes a lease that is not granted yet. Nothing is stored before [`Lease::ask`].
    fn lease(&self, subject: Subject<'_>, run: &Arc<RunContext>) -> Result<Box<dyn Lease>>;

    /// The ids of the runs that no process is going to finish, oldest first.
    fn abandoned_runs(&self) -> BoxFuture<'_, Result<Vec<String>>>;
}

/// The right to work on one run. Any of its futures may be dropped at any point.
pub(crate) trait Lease: CallStore {
    /// Tries once to become the owner.
    fn ask(&mut self) -> BoxFuture<'_, Result<LeaseAnswer>>;

    /// Waits until the last answer's [`Obstacle`] may be gone.
    fn wait(&mut self) -> BoxFuture<'_, ()>;

    /// Finds the task that the subject has already, for a caller that stopped before it was granted.
    fn look_up_task(&self) -> BoxFuture<'static, Option<KnownTask>>;

    /// Stores the uuid that a create gave. `false` means that another run has resumed the task in the
    /// meantime, and this lease is void.
    fn name_task<'a>(&'a mut self, uuid: &'a str) -> BoxFuture<'a, Result<bool>>;

    /// Stores `entry`, unless the run was taken over. Entries are stored in the order of these calls,
    /// whether or not their futures are awaited.
    fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>>;

    /// Keeps `error` for the entries that end the run, so that its key gives the error again.
    fn note_failure(&mut self, error: &Error);
}

/// What a lease is wanted for.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    NewTask(NewTask<'a>),
    /// A task that exists, by its uuid.
    Task(&'a str),
    /// A run that nobody is going to finish, by its id.
    AbandonedRun(&'a str),
    /// A call that waits for approval, by its id.
    DeferredCall(&'a str),
}

/// A task that is to be created, unless its key has one already.
#[derive(Clone, Copy)]
pub(crate) struct NewTask<'a> {
    pub(crate) key: Option<&'a str>,
    pub(crate) request: &'a TaskRequest,
    /// The uuids of the tasks that a typed run has had before this one, oldest first.
    pub(crate) earlier_tasks: &'a [String],
}

/// The reply to a request for a lease.
pub(crate) enum LeaseAnswer {
    Granted(Grant),
    /// The run has ended, with this outcome.
    Stored(Result<Task>),
    Wait(Obstacle),
}

/// Why a lease cannot be granted yet.
pub(crate) enum Obstacle {
    /// Another run owns the subject.
    Owner,
    /// No slot is free. Ending any of the `abandoned` runs would free one.
    Slot { abandoned: Vec<String> },
    /// The run with this id has failed, and gives its outcome once its task is canceled.
    OwedCancel(String),
}

/// Where the run stands when its lease is granted.
#[derive(Default)]
pub(crate) struct Grant {
    pub(crate) task: TaskState,
    pub(crate) task_uuid: Option<String>,
    /// The key that leads a later try back to this run.
    pub(crate) key: Option<String>,
    pub(crate) owed_cancel: OwedCancel,
    /// Whether the call that is being approved was meant for `on_missing_tool`.
    pub(crate) is_for_fallback: bool,
    /// Oldest first.
    pub(crate) rounds: Vec<LedgerRound>,
}

/// Whether it was decided before this lease that the task is to be canceled.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum OwedCancel {
    #[default]
    None,
    Owed,
    /// It has been owed for so long that one more refusal ends the run.
    Overdue,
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

/// A task of an earlier try.
pub(crate) struct KnownTask {
    /// `None` if its create has had no reply.
    pub(crate) uuid: Option<String>,
    pub(crate) cleanup: Cleanup,
}

/// One change to a run's record. All but the first end the lease.
#[derive(Clone, Copy)]
pub(crate) enum Entry<'a> {
    /// The task is to be canceled, by this process or the next.
    CancelOwed,
    /// The task has ended by itself.
    Finished(&'a Task),
    /// The run has failed on a read, and its task has turned out to have ended by itself.
    Recovered(&'a Task),
    /// The run has no result that it can use, and this is what became of its task.
    Failed(Cleanup),
    /// The task stays as it is, for the next owner.
    Released,
    /// A create may have made a task, and no caller has been told.
    CreateLost,
    /// A caller is told that a create may have made a task, so the key is free again.
    LostCreateReported,
    /// The lease did nothing, so everything is put back as it was before the first `ask`.
    Withdrawn,
}
