//! The states of a run, of its calls and of a deferred call, and the table of transitions between them.
//!
//! Every statement that changes a state is built from a [`Transition`], and the tests of database
//! faults hold each change that they see against this table.

use serde::{Deserialize, Serialize};

/// Where a run stands in the journal. The first three hold a slot.
///
/// Needs the feature `sqlite` or `postgres`.
///
/// ```text
///  Queued ───► Creating ───────────► Active ───────────► Finished    the key returns the task
///     │         │     │                │                    ▲
///     │      no reply *      ended early, or *              │ it had finished
///     │         ▼     │                ▼                    │
///     │    CreateLost └──────────► Canceling ───────────────┤
///     *         *                                           ▼
///     └─────────┴────────────────────────────────────────► Failed    the key returns the error
///
///  * cancel_run. It also makes a key that was never used Failed.
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunState {
    /// The create is about to be sent, or its reply is awaited.
    Creating,
    /// The task exists, and is not known to have ended.
    Active,
    /// The run has ended early, and its task is yet to be canceled.
    Canceling,
    /// The create's outcome is unknown. The key's next use is told so.
    CreateLost,
    /// The task has ended, and the key returns it.
    Finished,
    /// The run has ended early, and the key returns that error.
    Failed,
    /// The run has a key, and waits for a slot in a live process. It has no record yet.
    Queued,
}

/// Where a deferred call stands.
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeferredState {
    /// It waits for a person.
    Undecided,
    /// It was approved, and its handler has started and has given no output.
    Started,
    /// It was approved, and has its output.
    Finished,
    /// It never runs.
    Denied,
}

/// Where a call of a run stands. It has no column of its own, so that releases that do not know it can
/// share a journal with those that do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallStage {
    Waiting,
    /// It is in doubt, and has no output.
    Started,
    /// It has an output, and nothing about it is open.
    Answered,
    /// It is in doubt, and its output is a tool error that says so.
    InDoubt,
    /// A person has replaced that tool error, which the model may have read, with the real result.
    Resolved,
    /// The model has repeated it while it was in doubt, and the repeat has taken its place.
    Repeated,
}

impl RunState {
    /// What the column `state` has.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Creating => "creating",
            Self::Active => "active",
            Self::Canceling => "canceling",
            Self::CreateLost => "create_lost",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Queued => "queued",
        }
    }

    pub(super) fn holds_slot(self) -> bool {
        matches!(self, Self::Creating | Self::Active | Self::Canceling)
    }
}

impl DeferredState {
    /// What the column `state` has.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Undecided => "undecided",
            Self::Started => "started",
            Self::Finished => "finished",
            Self::Denied => "denied",
        }
    }
}

impl CallStage {
    /// The SQL for a call in this stage.
    pub(super) fn test(self) -> &'static str {
        match self {
            Self::Waiting => "output IS NULL AND has_started = 0",
            Self::Started => "output IS NULL AND has_started = 1",
            Self::Answered => "output IS NOT NULL AND is_uncertain = 0",
            Self::InDoubt => "output IS NOT NULL AND is_uncertain = 1 AND resolution IS NULL",
            Self::Resolved => r#"is_uncertain = 1 AND resolution <> '"repeated"'"#,
            Self::Repeated => r#"is_uncertain = 1 AND resolution = '"repeated"'"#,
        }
    }

    /// The columns that put a call into this stage, each with the SQL for its value.
    pub(super) fn marks(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Waiting => &[("has_started", "0"), ("is_uncertain", "0"), ("output", "NULL")],
            Self::Started => &[("has_started", "1"), ("is_uncertain", "0"), ("output", "NULL")],
            Self::Answered => &[("is_uncertain", "0")],
            // What a person found about an earlier try says nothing of this one.
            Self::InDoubt => &[("has_started", "1"), ("is_uncertain", "1"), ("resolution", "NULL")],
            Self::Resolved => &[("is_uncertain", "1")],
            Self::Repeated => &[("resolution", r#"'"repeated"'"#)],
        }
    }
}

/// A change of state. With no `from` it makes the row, and with no `to` it removes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transition<State: 'static> {
    pub(super) table: &'static str,
    pub(super) from: &'static [State],
    pub(super) to: Option<State>,
}

/// Declares a table's transitions, and `ALL` as their list.
macro_rules! transitions {
    ($table:literal, $state:ident: $($(#[$doc:meta])* $name:ident: [$($from:ident),*] => [$($to:ident)?];)*) => {
        use super::{Transition, $state};

        pub(crate) const TABLE: &str = $table;
        $($(#[$doc])* pub(in super::super) const $name: Transition<$state> = Transition {
            table: TABLE,
            from: &[$($state::$from),*],
            to: [$($state::$to)?].first().copied(),
        };)*
        #[cfg(test)]
        #[allow(dead_code, reason = "the integration tests include this file")]
        pub(in super::super) const ALL: &[Transition<$state>] = &[$($name),*];
    };
}

pub(super) mod run {
    transitions! { "aist_journal_runs", RunState:
        /// A run takes a slot for a new task.
        BEGIN: [] => [Creating];
        /// A task that has no record is resumed.
        RESUME: [] => [Active];
        /// A create's reply reaches a process that has lost the run.
        RECORD_STRAY_TASK: [] => [Canceling];
        NAME_TASK: [Creating] => [Active];
        OWE_CANCEL: [Active] => [Canceling];
        /// `cancel_run`. If a create is under way, its owner cancels what that makes.
        REVOKE: [Creating, Active] => [Canceling];
        REVOKE_LOST_CREATE: [CreateLost] => [Failed];
        /// `cancel_run` of a key that has no record, which spends the key.
        REVOKE_UNSEEN: [] => [Failed];
        /// A resume has finished the task before a create's reply showed that its key was canceled.
        REVOKE_RESUMED: [Finished, Failed] => [Failed];
        /// A create's reply names a task that a resume has made the record of.
        MERGE: [Creating, CreateLost, Canceling, Failed] => [];
        /// An abandoned task can finish before it is canceled.
        FINISH: [Active, Canceling] => [Finished];
        FAIL: [Active, Canceling] => [Failed];
        LOSE_CREATE: [Creating] => [CreateLost];
        /// The caller that was to hear of a lost create has left.
        RESTORE_LOST_CREATE: [] => [CreateLost];
        /// No task was made, or a caller was told that one may exist.
        DISCARD: [Creating, CreateLost] => [];
        /// A resume stops before it has read its task.
        UNDO_RESUME: [Active] => [];
        FORGET: [CreateLost, Finished, Failed] => [];
    }
}

/// A call is in doubt while it is `Started` or `InDoubt` (invariant 9). An owner's transitions also lead
/// from their own end, since a write may be sent again. When a run is removed, its calls go with it.
pub(super) mod call {
    transitions! { "aist_journal_calls", CallStage:
        STORE: [] => [Waiting];
        STORE_STARTED: [] => [Started];
        START: [Waiting, Started] => [Started];
        /// The run stops before the handler did start, or the tool's `reconcile` finds nothing.
        UNDO_START: [Waiting, Started] => [Waiting];
        /// An output that leaves no doubt, or a person's that the model is about to read.
        ANSWER: [Waiting, Started, Answered, Resolved] => [Answered];
        /// Any other output. A repeat that takes the doubt over can get one without having started.
        LEAVE_IN_DOUBT: [Waiting, Started, InDoubt] => [InDoubt];
        PASS_DOUBT_ON: [InDoubt] => [Repeated];
        /// A repeat gives the model the result that a person found.
        PASS_RESULT_ON: [Resolved] => [Answered];
        /// A person has found that the call happened.
        CONFIRM: [Started] => [Answered];
        CONFIRM_LATE: [InDoubt] => [Resolved];
        /// A person has found that the call did not happen.
        REOPEN: [Started, InDoubt] => [Waiting];
        ERASE: [Waiting, Answered, Resolved, Repeated] => [];
        /// A call in doubt loses its data, and stays in doubt.
        ERASE_DATA: [Started, InDoubt] => [Started];
    }
}

pub(super) mod deferred {
    transitions! { "aist_journal_deferred", DeferredState:
        DEFER: [] => [Undecided];
        START: [Undecided] => [Started];
        /// The approval stops before its handler did start, or the tool's `reconcile` finds nothing.
        UNDO_START: [Started] => [Undecided];
        /// A guard's refusal is an output too.
        FINISH: [Undecided, Started] => [Finished];
        /// A person has found that the call happened.
        CONFIRM: [Started] => [Finished];
        /// A person has found that the call did not happen.
        REOPEN: [Started] => [Undecided];
        DENY: [Undecided] => [Denied];
        FORGET: [Finished, Denied] => [];
        ERASE: [Undecided, Finished, Denied] => [];
        /// A call in doubt loses its data, and stays in doubt.
        ERASE_DATA: [Started] => [Started];
    }
}
