//! A run's record, and the outcome that its key returns.

use serde_json::json;

use super::{Holder, RunFailure, from_json, from_name};
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::journal::database::{row, sql};
use crate::journal::states::RunState;
use crate::journal::transitions::{Columns, columns};
use crate::task::Task;

row! {
    pub(in crate::journal) struct RunRow {
        holder: Holder,
        state: String,
        run_key: Option<String>,
        /// How many tasks its key had before this one.
        task_number: i64 = sql!("turn"),
        request_digest: Option<String>,
        task_uuid: Option<String>,
        created_at: i64,
        updated_at: i64,
        ended_at: Option<i64>,
        task: Option<String>,
        failure: Option<String>,
        /// If the run has failed: whether its task was canceled. If it has finished: whether its key was.
        was_canceled: bool,
        is_revoked: bool,
        is_erased: bool,
        /// Only the record of a key that was canceled before any run began has never had one.
        has_had_lease: bool = sql!("takeover_ms <> 0"),
        has_made_calls: bool = sql!(
            "EXISTS (SELECT 1 FROM aist_journal_calls WHERE run_id = id AND (has_started = 1 OR output IS NOT NULL))"
        ),
    }
}

impl RunRow {
    pub(in crate::journal) fn state(&self) -> Result<RunState> {
        from_name(&self.state)
    }

    /// A run that has failed with no error of its own was abandoned.
    pub(in crate::journal) fn failure(&self) -> Result<RunFailure> {
        let failure: Option<RunFailure> = from_json(self.failure.as_deref())?;
        let is_unclear_create = self.task_uuid.is_none() && self.has_had_lease;
        Ok(failure
            .unwrap_or_default()
            .after_calls(self.has_made_calls)
            .leaving_task(is_unclear_create))
    }

    /// What the key of a run that has ended, or was revoked, returns.
    pub(in crate::journal) fn outcome(&self) -> Result<Task> {
        let state = self.state()?;
        let error = match state {
            _ if self.is_erased => Error::new(ErrorKind::Erased {}),
            RunState::Finished => return from_json(self.task.as_deref()),
            _ => self.failure()?.into_error(self.task_uuid.as_deref()),
        };
        let cleanup = match state {
            RunState::Canceling if self.holder.live_owner().is_some() => Cleanup::Pending,
            RunState::Canceling => Cleanup::Failed,
            RunState::Failed if self.was_canceled => Cleanup::Confirmed,
            _ => error.cleanup(),
        };
        let error = error.with_key_spent(self.run_key.is_some());
        Err(match &self.task_uuid {
            Some(uuid) => error.about_task(uuid).with_cleanup(cleanup),
            None => error,
        })
    }
}

/// The `failure` of a record that is revoked.
pub(in crate::journal) fn revoked_failure() -> serde_json::Value {
    json!(RunFailure::of(&Error::new(ErrorKind::Cancelled { by_key: true })))
}

/// The columns of a record that is revoked.
pub(in crate::journal) fn revoked_columns() -> Columns {
    columns!(
        is_revoked = true,
        failure = revoked_failure(),
        task = sql!("NULL"),
        updated_at = sql!("{now}")
    )
}
