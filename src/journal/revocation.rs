//! The journal's part of `cancel_run`, which *revokes* a key.
//!
//! It takes no lease, since it must work under a live owner. That owner keeps the row and may still store
//! a result, but every start of a call is conditional on the row not being revoked.

use std::time::Duration;

use serde_json::json;

use super::database::LaneName;
use super::deferred::deny_revoked;
use super::failure::Failure;
use super::handle::Journal;
use super::names::check_name;
use super::ownership::IS_OWNED;
use super::slot_queue::TELL_QUEUED_RUNS;
use super::states::run;
use crate::context::RunId;
use crate::error::{Error, ErrorKind, Result};

/// A run whose task is yet to be canceled.
pub(crate) struct OwedCancel {
    run_id: String,
    pub(crate) task_uuid: String,
}

impl Journal {
    /// Stops the key's run and denies its deferred calls, in one commit.
    pub(crate) async fn revoke(&self, key: &str) -> Result<Option<OwedCancel>> {
        check_name("key", key)?;
        self.index_old_deferred_calls().await?;
        let of_key = "account = $account AND run_key = $key";
        // The new epoch stops an owner of schema version 1.
        let revoked = ", is_revoked = 1, failure = $failure, epoch = epoch + 1, updated_at = $now";
        let queued_task =
            format!("(SELECT COALESCE(MAX(turn), 0) FROM aist_journal_queue WHERE {of_key})");
        let revoke = self
            .transaction(LaneName::Requests)
            .with("key", key)
            .with("id", &RunId::random().to_string())
            .with("failure", json!(Failure::of(&Error::new(ErrorKind::Cancelled { by_key: true }))))
            .run(run::REVOKE.apply(revoked, of_key))
            .run(run::REVOKE_LOST_CREATE.apply(revoked, of_key))
            .run(run::REVOKE_UNSEEN.insert_unowned(
                "id, run_key, turn, ended_at, is_revoked, failure",
                &format!("$id, $key, {queued_task}, $now, 1, $failure"),
                "TRUE",
            ))
            // A create whose process has died will never name a task to cancel.
            .run(run::FAIL.apply(
                ", ended_at = $now",
                &format!("{of_key} AND task_uuid IS NULL AND NOT {IS_OWNED}"),
            ))
            .run(TELL_QUEUED_RUNS)
            .run(format!("UPDATE aist_journal_deferred SET is_revoked = 1 WHERE {of_key}"))
            .run(deny_revoked(of_key))
            .run(format!("SELECT id, task_uuid FROM aist_journal_runs WHERE {of_key} AND state || '' = 'canceling'"));
        let row = revoke.first_row().await?;
        // An owner in this process need not wait for its next poll.
        self.heartbeat.beat_within(Duration::ZERO);
        let Some(row) = row else { return Ok(None) };
        let run_id = row.text("id")?;
        Ok(row.optional_text("task_uuid")?.map(|task_uuid| OwedCancel { run_id, task_uuid }))
    }

    /// Frees the slot of a task that is known to have ended, whoever owns its run.
    pub(crate) async fn settle_cancel(&self, owed: &OwedCancel, was_canceled: bool) -> Result<()> {
        let fail = run::FAIL.apply(", ended_at = $now, was_canceled = $canceled", "id = $id");
        let write = self.transaction(LaneName::Requests).with("id", &owed.run_id);
        write.with("canceled", was_canceled).run(fail).commit().await.map(drop)
    }
}
