//! A run as a listing shows it.

use std::time::SystemTime;

use serde::Serialize;

use super::database::Row;
use super::failure::Failure;
use super::records::{StoredCall, stored_failure};
use super::states::RunState;
use crate::error::{Error, Result};
use crate::task::Task;

/// A run as the journal has it.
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
    failure: Option<Failure>,
}

impl StoredRun {
    /// The error that ended it, with its kind, and the messages of its causes as its source.
    pub fn failure(&self) -> Option<Error> {
        let error = self.failure.clone()?.into_error(self.task_uuid.as_deref());
        Some(error.with_key_spent(self.key.is_some()))
    }

    /// What cannot be read is left out, and the run's `error` then says so (invariant 8).
    pub(super) fn read(row: &Row, calls: &[Row]) -> Result<Self> {
        let mut damage = None;
        let mut note = |error: Error| damage = Some(error);
        let (ended_at, is_erased) = (row.optional_time("ended_at")?, row.flag("is_erased")?);
        let likely_state = if ended_at.is_some() { RunState::Failed } else { RunState::Active };
        let state = row.variant("state").map_err(&mut note).unwrap_or(likely_state);
        let calls = calls.iter().filter_map(|call| StoredCall::read(call).map_err(&mut note).ok());
        let calls = calls.filter(|_| !is_erased).collect();
        let has_failed =
            !is_erased && (state == RunState::Failed || row.optional_text("failure")?.is_some());
        let failure = has_failed.then(|| stored_failure(row).map_err(&mut note).ok()).flatten();
        let task = row.json::<Option<Task>>("task").map_err(&mut note).ok().flatten();
        let task_uuid = row.optional_text("task_uuid")?;
        let error =
            damage.or(failure.clone().map(|failure| failure.into_error(task_uuid.as_deref())));
        Ok(Self {
            task_uuid,
            state,
            owner: if row.flag("is_owned")? { row.optional_text("owner")? } else { None },
            updated_at: row.time("updated_at")?,
            ended_at,
            error: error.map(|error| error.to_string()),
            task: task.filter(|_| state == RunState::Finished),
            is_erased,
            calls,
            failure,
            ..Self::queued(row)?
        })
    }

    /// Reads a row of the queue for slots.
    pub(super) fn queued(row: &Row) -> Result<Self> {
        let created_at = row.time("created_at")?;
        Ok(Self {
            key: row.optional_text("run_key")?,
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
        })
    }
}
