//! A run as a listing shows it.

use std::time::SystemTime;

use serde::Serialize;

use crate::error::Error;
use crate::journal::database::row;
use crate::journal::states::RunState;
use crate::journal::stored::{CallRow, RunFailure, RunRow, StoredCall, from_json, time};
use crate::task::Task;

/// A run as the journal has it.
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredRun {
    /// Its key, if it has one.
    pub key: Option<String>,
    /// Its task's id, once that is known.
    pub task_uuid: Option<String>,
    /// Where it stands.
    pub state: RunState,
    /// Its live owner, if it has one: the `HOSTNAME`, the process id and a random part.
    pub owner: Option<String>,
    /// When it began.
    pub created_at: SystemTime,
    /// When its owner last wrote to it.
    pub updated_at: SystemTime,
    /// When it gave up its slot.
    pub ended_at: Option<SystemTime>,
    /// The message of the error that ended it; see also [`failure`](Self::failure).
    pub error: Option<String>,
    /// Its task, once that has finished.
    pub task: Option<Task>,
    /// Whether [`erase`](crate::journal::Journal::erase) has removed its task, its error and its calls.
    pub is_erased: bool,
    /// Its calls, in order.
    pub calls: Vec<StoredCall>,
    failure: Option<RunFailure>,
}

row! {
    pub(super) struct QueueRow { id: String, run_key: Option<String>, created_at: i64 }
}

impl StoredRun {
    /// The error that ended it, with its kind, and the messages of its causes as its source.
    pub fn failure(&self) -> Option<Error> {
        let error = self.failure.clone()?.into_error(self.task_uuid.as_deref());
        Some(error.with_key_spent(self.key.is_some()))
    }

    /// What cannot be read is left out, and the run's `error` then says so (invariant 8).
    pub(super) fn read(row: &RunRow, calls: &[CallRow]) -> Self {
        let mut damage = None;
        let mut note = |error: Error| damage = Some(error);
        let likely_state = if row.ended_at.is_some() { RunState::Failed } else { RunState::Active };
        let state = row.state().map_err(&mut note).unwrap_or(likely_state);
        let calls = calls.iter().filter(|_| !row.is_erased);
        let calls =
            calls.filter_map(|call| call.to_stored_call().map_err(&mut note).ok()).collect();
        let has_failed = !row.is_erased && (state == RunState::Failed || row.failure.is_some());
        let failure = if has_failed { row.failure().map_err(&mut note).ok() } else { None };
        let task: Option<Task> =
            from_json(row.task.as_deref()).map_err(&mut note).unwrap_or_default();
        let error =
            damage.or(failure.clone().map(|failure| failure.into_error(row.task_uuid.as_deref())));
        Self {
            key: row.run_key.clone(),
            task_uuid: row.task_uuid.clone(),
            state,
            owner: row.holder.live_owner().map(Into::into),
            created_at: time(row.created_at),
            updated_at: time(row.updated_at),
            ended_at: row.ended_at.map(time),
            error: error.map(|error| error.to_string()),
            task: task.filter(|_| state == RunState::Finished),
            is_erased: row.is_erased,
            calls,
            failure,
        }
    }

    pub(super) fn queued(key: Option<String>, since: i64) -> Self {
        let created_at = time(since);
        Self {
            key,
            task_uuid: None,
            state: RunState::Queued,
            owner: None,
            created_at,
            updated_at: created_at,
            ended_at: None,
            error: None,
            task: None,
            is_erased: false,
            calls: Vec::new(),
            failure: None,
        }
    }
}
