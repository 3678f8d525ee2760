//! The states of a run, of its calls and of a deferred call, and the table of transitions between them.
//!
//! Every statement that changes a state is built from a [`Transition`], and the tests of database
//! faults hold each change that they see against this table.

use serde::{Deserialize, Serialize};

/// Where a run stands in the journal. The first three hold a slot.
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
    /// The create's fate is unknown. The key's next use is told so.
    CreateLost,
    /// The task has ended, and the key gives it.
    Finished,
    /// The run has ended early, and the key gives that error.
    Failed,
    /// The run has a key, and waits for a slot in a live process. It has no record yet.
    Queued,
}

/// Where a deferred call stands.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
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

/// How a state is stored.
pub(super) trait Stored: Serialize + Sized {
    /// The SQL for a row that is in one of `states`.
    fn is_one_of(states: &[Self]) -> String {
        format!("state IN ({})", states.iter().map(quoted).collect::<Vec<_>>().join(", "))
    }

    /// The SQL that puts a row into this state.
    fn assignment(&self) -> String {
        format!("state = {}", quoted(self))
    }
}

impl Stored for RunState {}
impl Stored for DeferredState {}

impl Stored for CallStage {
    fn is_one_of(stages: &[Self]) -> String {
        let condition = |stage: &Self| match stage {
            Self::Waiting => "output IS NULL AND has_started = 0",
            Self::Started => "output IS NULL AND has_started = 1",
            Self::Answered => "output IS NOT NULL AND is_uncertain = 0",
            Self::InDoubt => "output IS NOT NULL AND is_uncertain = 1 AND resolution IS NULL",
            Self::Resolved => {
                r#"output IS NOT NULL AND is_uncertain = 1 AND resolution <> '"repeated"'"#
            }
            Self::Repeated => {
                r#"output IS NOT NULL AND is_uncertain = 1 AND resolution = '"repeated"'"#
            }
        };
        format!("({})", stages.iter().map(condition).collect::<Vec<_>>().join(" OR "))
    }

    fn assignment(&self) -> String {
        match self {
            Self::Waiting => "has_started = 0, is_uncertain = 0, output = NULL",
            Self::Started => "has_started = 1, is_uncertain = 0, output = NULL",
            Self::Answered => "is_uncertain = 0",
            // What a person found about an earlier try says nothing of this one.
            Self::InDoubt => "has_started = 1, is_uncertain = 1, resolution = NULL",
            Self::Resolved => "is_uncertain = 1",
            Self::Repeated => r#"resolution = '"repeated"'"#,
        }
        .into()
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
        /// A canceled create's reply names a task that a resume has made the record of.
        MERGE: [Canceling, Failed] => [];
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

/// A call is in doubt while it is `Started` or `InDoubt` (invariant 9).
pub(super) mod call {
    transitions! { "aist_journal_calls", CallStage:
        START: [Waiting] => [Started];
        /// The run stops before the handler did start, or the tool's `reconcile` finds nothing.
        UNDO_START: [Started] => [Waiting];
        /// Once a call has started, only its handler or its tool's `reconcile` gives it such an output.
        ANSWER: [Waiting, Started] => [Answered];
        /// Any other output. A repeat that takes the doubt over can get one without having started.
        LEAVE_IN_DOUBT: [Waiting, Started] => [InDoubt];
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
        CONFIRM: [Started, Finished] => [Finished];
        /// A person has found that the call did not happen.
        REOPEN: [Started, Finished] => [Undecided];
        DENY: [Undecided] => [Denied];
        FORGET: [Finished, Denied] => [];
        ERASE: [Undecided, Finished, Denied] => [];
        /// A call in doubt loses its data, and stays in doubt.
        ERASE_DATA: [Started, Finished] => [Started];
    }
}

impl<State: Stored> Transition<State> {
    /// The statement for the rows that meet `condition`. `columns` has any more columns to set, each
    /// after a comma.
    pub(super) fn apply(&self, columns: &str, condition: &str) -> String {
        let (table, from) = (self.table, State::is_one_of(self.from));
        let change = match &self.to {
            Some(to) => format!("UPDATE {table} SET {}{columns}", to.assignment()),
            None => format!("DELETE FROM {table}"),
        };
        format!("{change} WHERE {from} AND {condition}")
    }

    /// The statement that makes a row if `condition` holds, unless the row is there already.
    pub(super) fn insert(&self, columns: &str, values: &str, condition: &str) -> String {
        let (table, to) = (self.table, quoted(&self.to));
        format!(
            "INSERT INTO {table} (account, state, created_at, updated_at, {columns})
             SELECT $account, {to}, $now, $now, {values} WHERE {condition} ON CONFLICT DO NOTHING"
        )
    }

    /// As [`insert`](Self::insert), for a run that has no owner.
    pub(super) fn insert_unowned(&self, columns: &str, values: &str, condition: &str) -> String {
        let columns = format!("epoch, takeover_ms, owned_until, {columns}");
        self.insert(&columns, &format!("0, 0, $now, {values}"), condition)
    }
}

/// The state's stored name, as SQL.
pub(super) fn quoted(state: &impl Serialize) -> String {
    serde_json::json!(state).to_string().replace('"', "'")
}
