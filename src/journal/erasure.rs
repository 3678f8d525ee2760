//! Removes what runs have stored, and keeps their keys spent.

use tokio::time::{Instant, sleep};

use super::database::LaneName;
use super::deferred::Details;
use super::handle::Journal;
use super::names::{HAS_PREFIX, bind_prefix, check_name};
use super::ownership::select_owned;
use super::records::erased_call_column;
use super::slot_queue::QUEUED_RUNS;
use super::states::{call, deferred};
use super::unknown_calls::{IS_UNKNOWN_CALL, UNKNOWN_APPROVAL};
use crate::error::{Error, Result};
use crate::text::excerpt;

/// The SQL for a run that has ended, and has had no owner since the erasure began.
const IS_IDLE: &str = "ended_at + 0 IS NOT NULL AND owned_until <= $since";

impl Journal {
    /// Removes the inputs, arguments, results, answers, errors and deferred calls of every run whose key
    /// starts with exactly `prefix`, and gives how many runs that were. On SQLite they are overwritten in
    /// the file too; for a journal of over 8 MiB, see also [`compact`](Self::compact).
    ///
    /// A call in doubt keeps its tool's name and its idempotency key, and stays among the
    /// [unknown calls](Self::unknown_calls). A run or an approval that begins meanwhile is left whole.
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
        let (count, since) = self.count_if_all_ended(prefix).await?;
        let mut first_key = Some(prefix.to_owned());
        while let Some(key) = first_key {
            first_key = self.erase_runs(prefix, &key, since).await?;
        }
        self.erase_deferred_calls(prefix, since).await?;
        self.scrub_file().await?;
        Ok(count)
    }

    /// Erases one batch of runs from `first_key` on, and gives the key at which the next one starts.
    async fn erase_runs(
        &self,
        prefix: &str,
        first_key: &str,
        since: i64,
    ) -> Result<Option<String>> {
        let started = Instant::now();
        let batch = format!(
            "FROM aist_journal_runs WHERE account = $account AND {HAS_PREFIX} AND is_erased = 0 AND {IS_IDLE}
             ORDER BY run_key $bytewise, turn LIMIT 100"
        );
        let [runs, in_doubt] = bind_prefix(self.read(), prefix)
            .with("first_key", first_key)
            .with("since", since)
            .run(format!("SELECT id, run_key {batch}"))
            .run(format!("SELECT * FROM aist_journal_calls WHERE run_id IN (SELECT id {batch}) AND {IS_UNKNOWN_CALL}"))
            .commit_apart()
            .await?;
        let Some(last) = runs.last() else { return Ok(None) };
        let ids = runs.iter().map(|run| run.text("id")).collect::<Result<Vec<_>>>()?;
        let is_erased =
            "run_id IN (SELECT id FROM aist_journal_runs WHERE id IN ($ids) AND is_erased = 1)";
        let mut write = self.transaction(LaneName::Bulk).with("ids", ids).with("since", since).run(format!(
            "UPDATE aist_journal_runs SET is_erased = 1, task = NULL, failure = NULL, request_digest = NULL,
                 owner = NULL, epoch = epoch + 1, updated_at = $now
             WHERE id IN ($ids) AND {IS_IDLE}"
        ));
        write = write.run(call::ERASE.apply("", is_erased));
        for (n, row) in in_doubt.iter().enumerate() {
            let (round, place) = (row.number("round")?, row.number("place")?);
            let this_call = format!(
                "run_id = $run_{n} AND round = {round} AND place = {place} AND {is_erased}"
            );
            write = write
                .with(format!("run_{n}"), &row.text("run_id")?)
                .with(format!("call_{n}"), erased_call_column(row))
                .run(
                    call::ERASE_DATA
                        .apply(&format!(", tool_call = $call_{n}, resolution = NULL"), &this_call),
                );
        }
        write.commit().await?;
        sleep(started.elapsed()).await;
        last.optional_text("run_key")
    }

    async fn erase_deferred_calls(&self, prefix: &str, since: i64) -> Result<()> {
        let is_erasable = format!(
            "account = $account AND {HAS_PREFIX} AND owned_until <= $since AND NOT EXISTS (
                 SELECT 1 FROM aist_journal_runs run
                 WHERE run.account = $account AND run.run_key = aist_journal_deferred.run_key AND is_erased = 0)"
        );
        let is_unknown = format!("(({}))", UNKNOWN_APPROVAL.join(") OR ("));
        let batch = format!(
            "id IN (SELECT id FROM aist_journal_deferred WHERE {is_erasable} AND NOT {is_unknown} LIMIT $batch_size)
             AND owned_until <= $since"
        );
        let remove = deferred::ERASE.apply("", &batch) + " RETURNING id";
        self.in_batches(|write| {
            bind_prefix(write, prefix).with("since", since).run(remove.clone())
        })
        .await?;

        let in_doubt =
            format!("SELECT * FROM aist_journal_deferred WHERE {is_erasable} AND {is_unknown}");
        for row in
            bind_prefix(self.read(), prefix).with("since", since).run(in_doubt).commit().await?
        {
            let columns =
                ", details = $details, output = NULL, is_uncertain = 0, resolution = NULL,
                is_revoked = 1, owner = NULL, epoch = epoch + 1, updated_at = $now";
            let write =
                self.transaction(LaneName::Bulk).with("id", &row.text("id")?).with("since", since);
            write
                .with("details", serde_json::json!(Details::or_stand_in(&row).erased()))
                .run(deferred::ERASE_DATA.apply(columns, "id = $id AND owned_until <= $since"))
                .commit()
                .await?;
        }
        Ok(())
    }

    /// Gives how many runs there are to erase, and the database's time.
    async fn count_if_all_ended(&self, prefix: &str) -> Result<(u64, i64)> {
        let (of_prefix, select) =
            (format!("account = $account AND {HAS_PREFIX}"), select_owned("run_key, owner"));
        let read = bind_prefix(self.read(), prefix)
            .run(format!("SELECT $now AS time, COUNT(*) AS count FROM aist_journal_runs WHERE {of_prefix} AND is_erased = 0"))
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
        let number = |column| count.first().map_or(Ok(0), |row| row.number(column));
        Ok((number("count")?.unsigned_abs(), number("time")?))
    }
}
