//! Removes what runs have stored, and keeps their keys spent.

use super::handle::Journal;
use super::names::{HAS_PREFIX, bind_prefix, check_name};
use super::ownership::{IS_OWNED, select_owned};
use super::slot_queue::QUEUED_RUNS;
use super::states::deferred;
use crate::error::{Error, Result};
use crate::text::excerpt;

impl Journal {
    /// Removes the inputs, arguments, results, answers, errors and deferred calls of every run whose key
    /// starts with exactly `prefix`, and gives how many runs that were. On SQLite they are overwritten in
    /// the file too; for a journal of over 8 MiB, see also [`compact`](Self::compact).
    ///
    /// The keys stay, and give [`Erased`](crate::ErrorKind::Erased) until they are
    /// [pruned](Self::prune), so a late job repeats nothing. It works in small batches; if it is cut
    /// short, call it again.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), with nothing changed, if the prefix is empty,
    /// or one of the runs or an approval of theirs has not ended.
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn erase(&self, prefix: &str) -> Result<u64> {
        check_name("prefix", prefix)?;
        self.index_old_deferred_calls().await?;
        let count = self.count_if_all_ended(prefix).await?;

        // A run that begins in the meantime is left alone.
        let of_prefix = format!("account = $account AND {HAS_PREFIX}");
        let batch = format!(
            "(SELECT id FROM aist_journal_runs WHERE {of_prefix} AND is_erased = 0 AND ended_at + 0 IS NOT NULL
                  AND NOT {IS_OWNED} ORDER BY run_key $bytewise, turn LIMIT $batch_size)"
        );
        self.in_batches(|write, last| {
            // Erased runs stay, so each batch starts where the one before ended.
            bind_prefix(write, prefix)
                .with("first_key", last.unwrap_or(prefix))
                .run(format!("DELETE FROM aist_journal_calls WHERE run_id IN {batch}"))
                .run(format!(
                    "UPDATE aist_journal_runs SET is_erased = 1, task = NULL, failure = NULL, request_digest = NULL,
                         owner = NULL, epoch = epoch + 1, updated_at = $now
                     WHERE id IN {batch} RETURNING run_key AS id"
                ))
        })
        .await?;
        let batch = format!(
            "id IN (SELECT id FROM aist_journal_deferred WHERE {of_prefix} LIMIT $batch_size)"
        );
        let remove = deferred::ERASE.apply("", &batch) + " RETURNING id";
        self.in_batches(|write, _| bind_prefix(write, prefix).run(remove.clone())).await?;
        self.scrub_file().await?;
        Ok(count)
    }

    /// Gives how many runs there are to erase.
    async fn count_if_all_ended(&self, prefix: &str) -> Result<u64> {
        let (of_prefix, select) =
            (format!("account = $account AND {HAS_PREFIX}"), select_owned("run_key, owner"));
        let read = bind_prefix(self.read(), prefix)
            .run(format!("SELECT COUNT(*) AS count FROM aist_journal_runs WHERE {of_prefix} AND is_erased = 0"))
            .run(format!(
                "SELECT run_key FROM aist_journal_runs WHERE {of_prefix} AND ended_at + 0 IS NULL
                 UNION ALL SELECT run_key {QUEUED_RUNS} AND {HAS_PREFIX} LIMIT 1"
            ))
            // A handler can outlast the cancel of its run.
            .run(format!(
                "{select} FROM aist_journal_runs WHERE {of_prefix} AND owner IS NOT NULL
                 UNION ALL {select} FROM aist_journal_deferred
                 WHERE {of_prefix} AND owner IS NOT NULL AND state || '' IN ('undecided', 'started')"
            ));
        let [count, unended, owned] = read.commit_apart().await?;
        let at_work = owned.iter().filter(|row| self.has_live_owner(row).unwrap_or(true));
        if let Some(row) = unended.iter().chain(at_work).next() {
            let key = excerpt(&row.text("run_key")?);
            return Err(Error::invalid_input(format!(
                "the run `{key}` or its approval has not ended, so nothing was erased; wait for it, or call `cancel_run`"
            )));
        }
        Ok(count.first().map_or(Ok(0), |row| row.number("count"))?.unsigned_abs())
    }
}
