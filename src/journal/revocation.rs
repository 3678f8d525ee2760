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
use super::names::{HAS_PREFIX, bind_prefix, check_name};
use super::ownership::IS_OWNED;
use super::slot_queue::QUEUED_RUNS;
use super::slot_queue::TELL_QUEUED_RUNS;
use super::states::run;
use crate::context::RunId;
use crate::error::{Error, ErrorKind, Result};

/// A run whose task is yet to be canceled.
pub(crate) struct TaskToCancel {
    pub(crate) run_id: String,
    pub(crate) task_uuid: String,
}

impl Journal {
    /// Stops the key's run and denies its deferred calls, in one commit.
    pub(crate) async fn revoke(&self, key: &str) -> Result<Option<TaskToCancel>> {
        check_name("key", key)?;
        self.index_old_deferred_calls().await?;
        let of_key = "account = $account AND run_key = $key";
        // The new epoch stops an owner of schema version 1.
        let revoked = ", is_revoked = 1, failure = $failure, epoch = epoch + 1, updated_at = $now";
        // The task that a typed run waits to make, or else the key's first.
        let queued_task = "(SELECT COALESCE(MAX(queued.turn), 0) FROM aist_journal_queue queued
            JOIN aist_journal_runs run ON run.account = $account AND run.run_key = $key AND run.turn = queued.turn - 1
            WHERE queued.account = $account AND queued.run_key = $key AND queued.created_at >= run.created_at)";
        let revoke = self
            .transaction(LaneName::Requests)
            .with("key", key)
            .with("id", &RunId::random().to_string())
            .with("failure", json!(Failure::of(&Error::new(ErrorKind::Cancelled { by_key: true }))))
            .run(run::REVOKE.apply(revoked, of_key))
            .run(run::REVOKE_LOST_CREATE.apply(revoked, of_key))
            .run(format!("UPDATE aist_journal_runs SET was_canceled = 1 WHERE {of_key} AND state || '' = 'finished'"))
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
        Ok(row.optional_text("task_uuid")?.map(|task_uuid| TaskToCancel { run_id, task_uuid }))
    }

    /// The keys with this prefix that have a record or wait for a slot. Those that wait come first.
    pub(crate) async fn keys_with_prefix(&self, prefix: &str) -> Result<Vec<String>> {
        check_name("prefix", prefix)?;
        let read = bind_prefix(self.read(), prefix)
            .run(format!("SELECT run_key {QUEUED_RUNS} AND {HAS_PREFIX}"))
            .run(format!(
                "SELECT run_key FROM aist_journal_runs WHERE account = $account AND {HAS_PREFIX}"
            ));
        let mut keys = read
            .commit()
            .await?
            .iter()
            .map(|row| row.text("run_key"))
            .collect::<Result<Vec<_>>>()?;
        let mut seen = std::collections::HashSet::new();
        keys.retain(|key| seen.insert(key.clone()));
        Ok(keys)
    }

    /// Denies the undecided calls of the keys with this prefix, whether or not those have a record.
    pub(crate) async fn revoke_deferred_calls(&self, prefix: &str) -> Result<()> {
        self.index_old_deferred_calls().await?;
        let of_prefix = format!("account = $account AND {HAS_PREFIX}");
        let write = bind_prefix(self.transaction(LaneName::Requests), prefix)
            .run(format!("UPDATE aist_journal_deferred SET is_revoked = 1 WHERE {of_prefix}"));
        write.run(deny_revoked(&of_prefix)).commit().await.map(drop)
    }

    /// Frees the slot of a task that is known to have ended, whoever owns its run.
    pub(crate) async fn settle_cancel(
        &self,
        owed: &TaskToCancel,
        was_canceled: bool,
    ) -> Result<()> {
        let fail = run::FAIL.apply(", ended_at = $now, was_canceled = $canceled", "id = $id");
        let write = self.transaction(LaneName::Requests).with("id", &owed.run_id);
        write.with("canceled", was_canceled).run(fail).commit().await.map(drop)
    }
}
