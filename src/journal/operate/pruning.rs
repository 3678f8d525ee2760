//! Removes runs that have ended.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};
use crate::journal::database::{Lane, Sql, Transaction, row, sql};
use crate::journal::handle::Journal;
use crate::journal::names::{check_text, has_key, key_lock};
use crate::journal::states::{RunState, deferred, run};
use crate::journal::stored::{Id, RunRow, is_unowned};
use crate::journal::transitions::columns;

/// Small enough that a run's write waits only a moment behind a batch.
pub(super) const BATCH_SIZE: usize = 100;

row! { struct Cutoff { cutoff: i64 } }

impl Journal {
    /// Frees `key`, so that its next use makes a new task, whose tools run anew. Gives whether the
    /// key was known.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the key's task may still be active, and
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn forget(&self, key: &str) -> Result<bool> {
        check_text("key", key)?;
        let lock = key_lock(&self.account, key);
        let has_key = has_key(key);
        let records = sql!("FROM aist_journal_runs WHERE {has_key}", has_key);
        // The records are named by their ids, so that a write that is sent again spares the key's next run.
        let known: Vec<Id> = self.job(Lane::Reads).select(records).await?;
        if known.is_empty() {
            return Ok(false);
        }
        let forgotten = self.job(Lane::Requests).run(async move |transaction| {
            transaction.lock(&lock).await?;
            // This changes nothing, but keeps any new owner out.
            let lock_rows =
                sql!("UPDATE aist_journal_runs SET epoch = epoch WHERE {has_key}", has_key);
            let rows: Vec<RunRow> = transaction.change(&lock_rows).await?;
            if !rows.iter().any(|row| known.iter().any(|known| known.id == row.holder.id)) {
                return Ok(None);
            }
            let in_use = rows
                .into_iter()
                .find(|row| row.ended_at.is_none() || row.holder.live_owner().is_some());
            if in_use.is_none() {
                transaction.execute(&run::FORGET.apply(columns!(), &has_key)).await?;
            }
            Ok(in_use)
        });
        match forgotten.await? {
            Some(row) => {
                Err(Error::invalid_input(format!("the key's run has not ended; {}", advice(&row))))
            }
            None => Ok(true),
        }
    }

    /// Removes the account's runs that ended at least `age` ago, and gives how many. Their keys are
    /// free again, so choose an age after which no job is delivered again.
    ///
    /// Deferred calls that were denied or finished that long ago go too, once their key has no run left.
    /// Any other stays.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn prune(&self, age: Duration) -> Result<u64> {
        let cutoff =
            self.job(Lane::Reads).select(sql!("FROM (SELECT {now} - {age} AS cutoff) start", age));
        let cutoff = cutoff.await?.pop().map_or(0, |row: Cutoff| row.cutoff);
        // The tasks of one key go together, or a new first one would find an old second one.
        let batch = sql!(
            "FROM aist_journal_runs WHERE account = {account} AND ended_at <= {cutoff} AND {is_unowned} AND NOT EXISTS (
                 SELECT 1 FROM aist_journal_runs other
                 WHERE other.account = {account} AND other.run_key = aist_journal_runs.run_key
                     AND COALESCE(other.ended_at, {cutoff} + 1) > {cutoff})
             ORDER BY ended_at LIMIT {BATCH_SIZE}",
            cutoff, is_unowned = is_unowned(), BATCH_SIZE,
        );
        let with_their_keys = sql!(
            "id IN (SELECT id FROM (SELECT id {batch}) old UNION SELECT id FROM aist_journal_runs
                 WHERE account = {account} AND run_key IN (SELECT run_key {batch}))",
            batch,
        );
        let runs = self.in_batches(run::FORGET.apply(columns!(), &with_their_keys)).await?;

        // A call that has started has no output yet, or an unknown outcome that someone must see.
        let decided = sql!(
            "id IN (SELECT id FROM aist_journal_deferred WHERE account = {account} AND state IN ('finished', 'denied')
                 AND is_uncertain = 0 AND updated_at <= {cutoff} AND NOT EXISTS (
                     SELECT 1 FROM aist_journal_runs run
                     WHERE run.account = {account} AND run.run_key = aist_journal_deferred.run_key)
                 LIMIT {BATCH_SIZE})",
            cutoff, BATCH_SIZE,
        );
        self.in_batches(deferred::FORGET.apply(columns!(), &decided)).await?;

        let of_dead_clients = sql!(
            "DELETE FROM aist_journal_queue WHERE id IN (
                 SELECT id FROM aist_journal_queue WHERE account = {account} AND created_at <= {cutoff}
                     AND client_id NOT IN (SELECT id FROM aist_journal_waiters WHERE expires_at > {now})
                 LIMIT {BATCH_SIZE})",
            cutoff, BATCH_SIZE,
        );
        self.in_batches(of_dead_clients).await?;
        Ok(runs)
    }

    /// Commits `statement` until it changes no row, and gives how many it changed in all.
    pub(super) async fn in_batches(&self, statement: Sql) -> Result<u64> {
        let mut total = 0;
        loop {
            let statement = statement.clone();
            match self.batch(async move |transaction| transaction.execute(&statement).await).await?
            {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }

    /// Commits one of many batches, and then pauses for as long as that took. SQLite's writers poll for its
    /// lock, so those of other processes need a gap to find it free.
    pub(super) async fn batch<T: Send + 'static>(
        &self,
        work: impl AsyncFn(&mut Transaction) -> sqlx::Result<T> + Send + 'static,
    ) -> Result<T> {
        let started = Instant::now();
        let outcome = self.job(Lane::Requests).run(work).await?;
        sleep(started.elapsed()).await;
        Ok(outcome)
    }
}

/// Says how to end the run in `row`, for the error that refuses to forget it.
fn advice(row: &RunRow) -> String {
    match row.holder.live_owner() {
        Some(owner) => format!(
            "its owner `{owner}` is at work, so wait for that, or stop it with `cancel_run`"
        ),
        None if row.state == RunState::Canceling.name() => {
            "its task is yet to be canceled, which `cancel_abandoned_runs` does".into()
        }
        None => "run the key again to finish it, or end it with `cancel_run`".into(),
    }
}
