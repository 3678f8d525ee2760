//! The states of a run and of a deferred call, and the table of transitions between them.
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

pub(super) mod deferred {
    transitions! { "aist_journal_deferred", DeferredState:
        DEFER: [] => [Undecided];
        START: [Undecided] => [Started];
        /// The approval stops before its handler did start.
        UNDO_START: [Started] => [Undecided];
        /// A guard's refusal is an output too.
        FINISH: [Undecided, Started] => [Finished];
        /// A person has found that the call happened.
        CONFIRM: [Started, Finished] => [Finished];
        /// A person has found that the call did not happen.
        REOPEN: [Started, Finished] => [Undecided];
        DENY: [Undecided] => [Denied];
        FORGET: [Finished, Denied] => [];
        ERASE: [Undecided, Started, Finished, Denied] => [];
    }
}

impl<State: Serialize> Transition<State> {
    /// The statement for the rows that meet `condition`. `columns` has any more columns to set, each
    /// after a comma.
    pub(super) fn apply(&self, columns: &str, condition: &str) -> String {
        let (table, from) =
            (self.table, self.from.iter().map(quoted).collect::<Vec<_>>().join(", "));
        let change = match &self.to {
            Some(to) => format!("UPDATE {table} SET state = {}{columns}", quoted(to)),
            None => format!("DELETE FROM {table}"),
        };
        format!("{change} WHERE state IN ({from}) AND {condition}")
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
