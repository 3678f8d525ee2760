//! Removes runs that have ended.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::database::{LaneName, Row, Transaction};
use super::handle::Journal;
use super::names::check_text;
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
        check_text("key", key)?;
        let of_key = "account = $account AND run_key = $key";
        let in_use =
            format!("FROM aist_journal_runs WHERE {of_key} AND (ended_at IS NULL OR {IS_OWNED})");
        let write = self.transaction(LaneName::Requests).with("key", key);
        // The records are named by their ids, so that a write that is sent again spares the key's next run.
        let known = self
            .read()
            .with("key", key)
            .run(format!("SELECT id FROM aist_journal_runs WHERE {of_key}"));
        let ids =
            known.commit().await?.iter().map(|row| row.text("id")).collect::<Result<Vec<_>>>()?;
        let was_known = !ids.is_empty();
        let is_same_run =
            format!("EXISTS (SELECT 1 FROM aist_journal_runs WHERE {of_key} AND id IN ($ids))");
        let write = write
            .with("ids", ids)
            .run(format!("{} {in_use} AND {is_same_run}", select_owned("state, owner")));
        let forget = run::FORGET
            .apply("", &format!("{of_key} AND {is_same_run} AND NOT EXISTS (SELECT 1 {in_use})"));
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
        let remove_all = |statement: String| {
            self.in_batches(move |write| {
                write.with("cutoff", cutoff).run(format!("{statement} RETURNING id"))
            })
        };
        let runs = remove_all(run::FORGET.apply("", &with_their_keys)).await?;

        // A call that has started has no output yet, or an unknown outcome that someone must see.
        let decided = "id IN (SELECT id FROM aist_journal_deferred WHERE account = $account
            AND state IN ('finished', 'denied') AND is_uncertain = 0 AND updated_at <= $cutoff LIMIT $batch_size)";
        remove_all(deferred::FORGET.apply("", decided)).await?;

        let of_dead_clients = "DELETE FROM aist_journal_queue WHERE id IN (
            SELECT id FROM aist_journal_queue WHERE account = $account AND created_at <= $cutoff
                AND client_id NOT IN (SELECT id FROM aist_journal_waiters WHERE expires_at > $now)
            LIMIT $batch_size)";
        remove_all(of_dead_clients.into()).await?;
        Ok(runs)
    }

    /// Commits the transaction that `batch` builds until it gives no rows, and gives how many it gave in
    /// all. It changes up to `$batch_size` rows, and gives an `id` for each.
    pub(super) async fn in_batches(
        &self,
        batch: impl for<'a> Fn(Transaction<'a>) -> Transaction<'a>,
    ) -> Result<u64> {
        let mut total = 0;
        loop {
            let (started, write) = (Instant::now(), self.transaction(LaneName::Bulk));
            let rows = batch(write.with("batch_size", BATCH_SIZE)).commit().await?;
            if rows.is_empty() {
                return Ok(total);
            }
            total += rows.len() as u64;
            // SQLite's writers poll for its lock, so those of other processes need a gap to find it free.
            sleep(started.elapsed()).await;
        }
    }
}

/// Says how to end the run in `row`, for the error that refuses to forget it.
fn advice(row: &Row) -> Result<String> {
    Ok(match row.optional_text("owner")? {
        Some(owner) if row.flag("is_owned")? => {
            format!(
                "its owner `{owner}` is at work, so wait for that, or stop it with `cancel_run`"
            )
        }
        _ if row.variant::<RunState>("state")? == RunState::Canceling => {
            "its task is yet to be canceled, which `cancel_abandoned_runs` does".into()
        }
        _ => "run the key again to finish it, or end it with `cancel_run`".into(),
    })
}
