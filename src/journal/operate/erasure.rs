//! Removes what runs have stored, and keeps their keys spent.

use serde_json::json;

use super::batches::BATCH_SIZE;
use crate::error::{Error, Result};
use crate::journal::database::{Lane, Sql, Transaction, row, sql};
use crate::journal::handle::Journal;
use crate::journal::names::{check_name, has_prefix, has_prefix_from};
use crate::journal::queue::queued_runs;
use crate::journal::states::{DeferredState, call, deferred};
use crate::journal::stored::{CallRow, DeferredRow, Holder, Key, is_call_in_doubt};
use crate::journal::transitions::{Columns, Stored, assignments, columns};
use crate::text::excerpt;

row! { struct Count { count: i64 = sql!("COUNT(*)"), now: i64 = sql!("{now}") } }
row! { struct Owned { holder: Holder, run_key: String } }
row! { pub(super) struct Erased { id: String, run_key: Option<String> } }

impl Journal {
    /// Removes the inputs, arguments, results, answers, errors and deferred calls of every run whose key
    /// starts with exactly `prefix`, and returns how many runs that were. On SQLite they are overwritten in
    /// the file too; for a journal of over 8 MiB, see also [`compact`](Self::compact).
    ///
    /// A call in doubt keeps its tool's name and its idempotency key, and stays among the
    /// [unknown calls](Self::unknown_calls). A run that begins meanwhile is left whole.
    ///
    /// The keys stay, and return [`Erased`](crate::ErrorKind::Erased) until they are
    /// [pruned](Self::prune), so a late job repeats nothing. It works in small batches; if it is cut
    /// short, call it again.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), with nothing changed, if the prefix is empty,
    /// or one of the runs or an approval of theirs has not ended. The same kind, with all else erased, if
    /// an approval, or the next task of a typed run, begins meanwhile.
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn erase(&self, prefix: &str) -> Result<u64> {
        check_name("prefix", prefix)?;
        let Count { count, now: since } = self.count_if_all_ended(prefix).await?;
        // Erased runs stay, so each batch starts where the one before ended.
        let mut first_key = Some(prefix.to_owned());
        while let Some(key) = first_key {
            let of_keys = has_prefix_from(prefix, &key);
            let batch =
                self.batch(async move |transaction| erase_runs(transaction, &of_keys, since).await);
            first_key = batch.await?.into_iter().filter_map(|run| run.run_key).max();
        }
        self.erase_deferred_calls(prefix, since).await?;
        self.scrub_file().await?;
        self.check_no_key_is_half_erased(prefix).await?;
        Ok(count.unsigned_abs())
    }

    /// A typed run can begin its next task just before the first is erased. That task and the key's deferred
    /// calls are then left whole.
    async fn check_no_key_is_half_erased(&self, prefix: &str) -> Result<()> {
        let half_erased = sql!(
            "FROM aist_journal_runs WHERE {has_prefix} GROUP BY run_key HAVING MIN(is_erased) < MAX(is_erased)",
            has_prefix = has_prefix(prefix),
        );
        match self.job(Lane::Reads).select::<Key>(half_erased).await?.pop() {
            Some(Key { run_key }) => Err(Error::invalid_input(format!(
                "the typed run `{}` began another task during the erasure; wait for it, and erase again",
                excerpt(&run_key)
            ))),
            None => Ok(()),
        }
    }

    /// Counts the runs that there are to erase.
    async fn count_if_all_ended(&self, prefix: &str) -> Result<Count> {
        let has_prefix = has_prefix(prefix);
        let count = sql!("FROM aist_journal_runs WHERE {has_prefix} AND is_erased = 0", has_prefix);
        let unended = sql!(
            "FROM (SELECT run_key FROM aist_journal_runs WHERE {has_prefix} AND ended_at + 0 IS NULL
                   UNION ALL SELECT run_key {queued} AND {has_prefix}) unended LIMIT 1",
            has_prefix,
            queued = queued_runs(),
        );
        // A handler can outlast the cancel of its run.
        let owned = [
            sql!("FROM aist_journal_runs WHERE {has_prefix} AND owner IS NOT NULL", has_prefix),
            sql!(
                "FROM aist_journal_deferred WHERE {has_prefix} AND owner IS NOT NULL AND state <> 'denied'",
                has_prefix
            ),
        ];
        let read = self.job(Lane::Reads).run(async move |transaction| {
            let count: Count =
                transaction.select(&count).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
            let mut at_work: Vec<Owned> = Vec::new();
            for query in &owned {
                at_work.extend(transaction.select(query).await?);
            }
            Ok((count, transaction.select::<Key>(&unended).await?.pop(), at_work))
        });
        let (count, unended, owned) = read.await?;
        let at_work = owned.into_iter().find(|row| self.has_live_owner(&row.holder));
        match unended.map(|row| row.run_key).or(at_work.map(|row| row.run_key)) {
            Some(key) => Err(Error::invalid_input(format!(
                "the run `{}` or its approval has not ended, so nothing was erased; wait for it, or call `cancel_run`",
                excerpt(&key)
            ))),
            None => Ok(count),
        }
    }

    /// Spares those that were being approved after `since`, and those of a run that was spared.
    async fn erase_deferred_calls(&self, prefix: &str, since: i64) -> Result<()> {
        let of_erased_runs = sql!(
            "{has_prefix} AND {no_run}",
            has_prefix = has_prefix(prefix),
            no_run = has_no_run_with_data()
        );
        // Whoever holds a denied call can no longer run it.
        let is_idle = sql!("(owned_until <= {since} OR state = 'denied')", since);
        let batch = sql!(
            "{is_idle} AND id IN (
                 SELECT id FROM aist_journal_deferred WHERE {of_erased_runs} AND {is_idle} AND NOT {in_doubt} LIMIT {BATCH_SIZE})",
            is_idle, of_erased_runs, in_doubt = DeferredState::Started.condition(), BATCH_SIZE,
        );
        self.in_batches(deferred::ERASE.apply(columns!(), &batch)).await?;
        self.erase_approvals_in_doubt(&has_prefix(prefix), since).await?;

        let left = sql!(
            "FROM aist_journal_deferred WHERE {of_erased_runs} AND created_at <= {since}",
            of_erased_runs,
            since
        );
        let left: Vec<DeferredRow> = self.job(Lane::Reads).select(left).await?;
        match left.iter().find(|row| !row.details_or_stand_in().is_erased) {
            Some(row) => Err(Error::invalid_input(format!(
                "an approval of `{}` began during the erasure, and its call was left whole; wait for it, and erase again",
                excerpt(row.run_key.as_deref().unwrap_or_default())
            ))),
            None => Ok(()),
        }
    }

    /// Removes the data of the approvals in doubt that have had no owner after `since`, and whose runs
    /// have no data either. They stay in doubt.
    pub(super) async fn erase_approvals_in_doubt(&self, of_keys: &Sql, since: i64) -> Result<()> {
        let is_idle = sql!("owned_until <= {since}", since);
        let erasable = sql!(
            "FROM aist_journal_deferred WHERE {of_keys} AND {in_doubt} AND {is_idle} AND {no_run}",
            of_keys,
            in_doubt = DeferredState::Started.condition(),
            is_idle,
            no_run = has_no_run_with_data(),
        );
        let rows: Vec<DeferredRow> = self.job(Lane::Reads).select(erasable).await?;
        for row in rows.iter().filter(|row| !row.details_or_stand_in().is_erased) {
            let blank = columns!(
                details = json!(row.erased_details()),
                resolution = sql!("NULL"),
                is_revoked = true
            );
            let is_this_row = sql!("id = {id} AND {is_idle}", id = row.holder.id, is_idle);
            self.job(Lane::Requests)
                .execute(deferred::ERASE_DATA.apply(taking_over(blank), &is_this_row))
                .await?;
        }
        Ok(())
    }
}

/// The SQL for a deferred call whose key has no run, or only erased ones.
pub(super) fn has_no_run_with_data() -> Sql {
    sql!(
        "NOT EXISTS (SELECT 1 FROM aist_journal_runs run
             WHERE run.account = {account} AND run.run_key = aist_journal_deferred.run_key AND is_erased = 0)"
    )
}

/// `more`, and the columns that keep an owner that was only frozen from storing anything again.
fn taking_over(more: Columns) -> Columns {
    [columns!(owner = sql!("NULL"), epoch = sql!("epoch + 1"), updated_at = sql!("{now}")), more]
        .concat()
}

/// Erases one batch of the runs that meet `condition` and have had no owner after `since`.
pub(super) async fn erase_runs(
    transaction: &mut Transaction,
    condition: &Sql,
    since: i64,
) -> sqlx::Result<Vec<Erased>> {
    let null = sql!("NULL");
    let mark = sql!(
        "UPDATE aist_journal_runs SET {columns} WHERE {is_idle} AND id IN (
             SELECT id FROM aist_journal_runs WHERE {condition} AND {is_idle} AND is_erased = 0
             ORDER BY run_key {bytewise}, turn LIMIT {BATCH_SIZE})",
        columns = assignments(taking_over(columns!(
            is_erased = true,
            task = null,
            failure = null,
            request_digest = null
        ))),
        is_idle = sql!("ended_at + 0 IS NOT NULL AND owned_until <= {since}", since),
        condition,
        BATCH_SIZE,
    );
    let runs: Vec<Erased> = transaction.change(&mark).await?;
    let ids: Vec<_> = runs.iter().map(|run| run.id.clone()).collect();
    let of_runs = sql!("run_id IN ({ids})", ids);
    let in_doubt = sql!(
        "FROM aist_journal_calls WHERE {of_runs} AND {in_doubt}",
        of_runs,
        in_doubt = is_call_in_doubt()
    );
    for row in transaction.select::<CallRow>(&in_doubt).await? {
        let blank = columns!(tool_call = row.erased_column(), resolution = null);
        transaction.execute(&call::ERASE_DATA.apply(blank, &row.is_this_row())).await?;
    }
    transaction.execute(&call::ERASE.apply(columns!(), &of_runs)).await?;
    Ok(runs)
}
