//! The journal's part of `cancel_run`, which *revokes* a key.
//!
//! It takes no lease, since it must work under a live owner. That owner keeps the row and may still store
//! a result, but no call of a revoked run starts.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::context::RunId;
use crate::error::Result;
use crate::journal::approvals::revoke_deferred;
use crate::journal::database::{Lane, Sql, row, sql};
use crate::journal::handle::Journal;
use crate::journal::names::{check_name, has_key, has_prefix, key_lock};
use crate::journal::queue::{queued_runs, tell_queued_runs};
use crate::journal::states::run;
use crate::journal::stored::{Key, is_unowned, revoked_columns, revoked_failure};
use crate::journal::transitions::{columns, unowned_row};

row! {
    /// A revoked run whose task is yet to be canceled.
    pub(super) struct TaskToCancel { id: String, task_uuid: String }
}

impl Journal {
    /// Stops the key's run and denies its deferred calls, in one commit.
    pub(super) async fn revoke(&self, key: &str) -> Result<Option<TaskToCancel>> {
        check_name("key", key)?;
        let lock = key_lock(&self.account, key);
        let statements = revoke_records(key);
        let owned_key = key.to_owned();
        // `IS TRUE` leaves the key's index as the only one that can serve this.
        let to_cancel = sql!(
            "FROM aist_journal_runs WHERE {has_key} AND (state = 'canceling' AND task_uuid IS NOT NULL) IS TRUE",
            has_key = has_key(key),
        );
        let revoked = self.job(Lane::Requests).run(async move |transaction| {
            transaction.lock(&lock).await?;
            for statement in &statements {
                transaction.execute(statement).await?;
            }
            revoke_deferred(transaction, &owned_key).await?;
            transaction.select(&to_cancel).await
        });
        let task = revoked.await?.pop();
        // An owner in this process need not wait for its next poll.
        self.heartbeat.beat_within(Duration::ZERO);

        // This needs the account's lock, which must not be held while a run's row is waited for.
        let account = Arc::clone(&self.account);
        let tell = tell_queued_runs(key);
        let told = self.job(Lane::Requests).run(async move |transaction| {
            transaction.lock(&account).await?;
            transaction.execute(&tell).await
        });
        told.await.map(|_| task)
    }

    /// The keys with this prefix that have a record or wait for a slot. Those that wait come first.
    pub(super) async fn keys_with_prefix(&self, prefix: &str) -> Result<Vec<String>> {
        check_name("prefix", prefix)?;
        let keys = sql!(
            "FROM (SELECT run_key, 0 AS has_record {queued} AND {has_prefix}
                   UNION SELECT run_key, 1 FROM aist_journal_runs WHERE {has_prefix}) known ORDER BY has_record",
            queued = queued_runs(),
            has_prefix = has_prefix(prefix),
        );
        let keys: Vec<Key> = self.job(Lane::Reads).select(keys).await?;
        let mut seen = HashSet::new();
        Ok(keys.into_iter().map(|key| key.run_key).filter(|key| seen.insert(key.clone())).collect())
    }

    /// Denies the undecided calls of the keys with this prefix, whether or not those have a record.
    pub(super) async fn revoke_deferred_calls(&self, prefix: &str) -> Result<()> {
        let keys = sql!(
            "FROM aist_journal_deferred WHERE {has_prefix} AND is_revoked = 0 GROUP BY run_key",
            has_prefix = has_prefix(prefix),
        );
        for Key { run_key } in self.job(Lane::Reads).select(keys).await? {
            let lock = key_lock(&self.account, &run_key);
            let revoked = self.job(Lane::Requests).run(async move |transaction| {
                transaction.lock(&lock).await?;
                revoke_deferred(transaction, &run_key).await
            });
            revoked.await?;
        }
        Ok(())
    }

    /// Frees the slot of a task that is known to have ended, whoever owns its run.
    pub(super) async fn settle_cancel(
        &self,
        task: &TaskToCancel,
        was_canceled: bool,
    ) -> Result<()> {
        let fail = run::FAIL.apply(columns!(was_canceled), &sql!("id = {id}", id = task.id));
        self.job(Lane::Requests).execute(fail).await.map(drop)
    }
}

fn revoke_records(key: &str) -> Vec<Sql> {
    let has_key = has_key(key);
    // The task that a typed run waits to make, or else the key's first.
    let task_number = sql!(
        "(SELECT COALESCE(MAX(turn), 0) FROM aist_journal_queue queued WHERE {has_key} AND EXISTS (
              SELECT 1 FROM aist_journal_runs WHERE {has_key} AND turn = queued.turn - 1 AND created_at <= queued.created_at))",
        has_key,
    );
    let unseen = columns!(
        id = RunId::random().to_string(),
        run_key = key,
        turn = task_number,
        is_revoked = true,
        failure = revoked_failure()
    );
    vec![
        run::REVOKE.apply(revoked_columns(), &has_key),
        run::REVOKE_LOST_CREATE.apply(revoked_columns(), &has_key),
        // A finished task stays the key's outcome, but a typed run makes no further one.
        sql!(
            "UPDATE aist_journal_runs SET was_canceled = 1 WHERE {has_key} AND task IS NOT NULL",
            has_key
        ),
        run::REVOKE_UNSEEN.insert(unowned_row(unseen), &sql!("TRUE")),
        // A create whose process has died will never name a task to cancel.
        run::FAIL.apply(
            columns!(),
            &sql!(
                "{has_key} AND task_uuid IS NULL AND {is_unowned}",
                has_key,
                is_unowned = is_unowned()
            ),
        ),
    ]
}
