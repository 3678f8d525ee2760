//! Removes runs that have ended.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::database::{LaneName, Row, Transaction};
use super::handle::Journal;
use super::names::check_name;
use super::ownership::{IS_OWNED, select_owned};
use super::states::{RunState, deferred, run};
use crate::error::{Error, Result};

/// Small enough that a run's write waits only a moment behind a batch.
const BATCH_SIZE: usize = 100;

impl Journal {
    /// Frees `key`, so that its next use makes a new task, whose tools run anew. Gives whether the
    /// key was known.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the key's task may still be active, and
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn forget(&self, key: &str) -> Result<bool> {
        if check_name("key", key).is_err() {
            return Ok(false);
        }
        let of_key = "account = $account AND run_key = $key";
        let in_use =
            format!("FROM aist_journal_runs WHERE {of_key} AND (ended_at IS NULL OR {IS_OWNED})");
        let write = self.transaction(LaneName::Requests).with("key", key);
        let write = write.run(format!("{} {in_use}", select_owned("state, owner")));
        let forget = run::FORGET.apply("", &format!("{of_key} AND NOT EXISTS (SELECT 1 {in_use})"));
        // Read first, since a removal whose reply was lost finds nothing the second time.
        let was_known = !self.find_runs(key).await?.is_empty();
        match write.run(forget).first_row().await? {
            Some(row) => {
                Err(Error::invalid_input(format!("the key's run has not ended; {}", advice(&row)?)))
            }
            None => Ok(was_known),
        }
    }

    /// Removes the account's runs that ended at least `age` ago, and gives how many. Their keys are
    /// free again, so choose an age after which no job is delivered again.
    ///
    /// Deferred calls that were denied or finished that long ago go too. Any other stays.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn prune(&self, age: Duration) -> Result<u64> {
        let cutoff =
            self.read().with("age", age).run("SELECT $now - $age AS time").first_row().await?;
        let cutoff = cutoff.map_or(Ok(0), |row| row.number("time"))?;
        // The tasks of one key go together, or a new first one would find an old second one.
        let is_old = format!(
            "account = $account AND ended_at <= $cutoff AND NOT {IS_OWNED} AND NOT EXISTS (
                 SELECT 1 FROM aist_journal_runs other
                 WHERE other.account = $account AND other.run_key = aist_journal_runs.run_key
                     AND COALESCE(other.ended_at, $cutoff + 1) > $cutoff)"
        );
        let batch =
            format!("FROM aist_journal_runs WHERE {is_old} ORDER BY ended_at LIMIT $batch_size");
        let with_their_keys = format!(
            "id IN (SELECT id FROM (SELECT id {batch}) old UNION SELECT id FROM aist_journal_runs
                 WHERE account = $account AND run_key IN (SELECT run_key {batch}))"
        );
        let bind = |transaction| Transaction::with(transaction, "cutoff", cutoff);
        let runs = self.in_batches(bind, run::FORGET.apply("", &with_their_keys)).await?;

        // A call that has started has no output yet, or an unknown outcome that someone must see.
        let decided = "id IN (SELECT id FROM aist_journal_deferred WHERE account = $account
            AND state IN ('finished', 'denied') AND updated_at <= $cutoff LIMIT $batch_size)";
        self.in_batches(bind, deferred::FORGET.apply("", decided)).await?;

        let of_dead_clients = "DELETE FROM aist_journal_queue WHERE id IN (
            SELECT id FROM aist_journal_queue WHERE account = $account AND created_at <= $cutoff
                AND client_id NOT IN (SELECT id FROM aist_journal_waiters WHERE expires_at > $now)
            LIMIT $batch_size)";
        self.in_batches(bind, of_dead_clients.into()).await?;
        Ok(runs)
    }

    /// Repeats `statement`, which changes up to `$batch_size` rows, until it changes none. Gives how
    /// many it changed in all.
    async fn in_batches<'a>(
        &'a self,
        bind: impl Fn(Transaction<'a>) -> Transaction<'a>,
        statement: String,
    ) -> Result<u64> {
        let mut total = 0;
        loop {
            let started = Instant::now();
            let batch = bind(self.transaction(LaneName::Bulk)).with("batch_size", BATCH_SIZE);
            let changed = batch.run(format!("{statement} RETURNING id")).commit().await?.len();
            if changed == 0 {
                return Ok(total);
            }
            total += changed as u64;
            // SQLite's writers poll for its lock, so those of other processes need a gap to find it free.
            sleep(started.elapsed()).await;
        }
    }
}

/// What ends the run in `row`.
fn advice(row: &Row) -> Result<String> {
    Ok(match row.optional_text("owner")? {
        Some(owner) if row.flag("is_owned")? => {
            format!("its owner `{owner}` is at work, so wait for that")
        }
        _ if row.variant::<RunState>("state")? == RunState::Canceling => {
            "its task is yet to be canceled, which `cancel_abandoned_runs` does".into()
        }
        _ => "run the key again to finish it".into(),
    })
}
