//! Removes runs that have ended.

use std::time::Duration;

use super::batches::BATCH_SIZE;
use super::erasure::{erase_runs, has_no_run_with_data};
use super::unknown_calls::call_in_doubt_of;
use crate::error::{Error, Result};
use crate::journal::database::{Lane, Sql, row, sql};
use crate::journal::handle::Journal;
use crate::journal::names::{check_text, has_key, key_lock};
use crate::journal::states::{DeferredState, RunState, deferred, run};
use crate::journal::stored::{Id, RunRow, is_call_in_doubt, is_unowned};
use crate::journal::transitions::{Stored, columns};
use crate::text::excerpt;

row! { struct Cutoff { cutoff: i64 } }

impl Journal {
    /// Frees `key`, so that its next use makes a new task, whose tools run anew. Returns whether the
    /// key was known.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the key's task may still be active, or one
    /// of its calls is in doubt: [resolve](Self::resolve_call) that first.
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
        let refusal = self.job(Lane::Requests).run(async move |transaction| {
            transaction.lock(&lock).await?;
            // This changes nothing, but keeps any new owner out.
            let lock_rows =
                sql!("UPDATE aist_journal_runs SET epoch = epoch WHERE {has_key}", has_key);
            let rows: Vec<RunRow> = transaction.change(&lock_rows).await?;
            if !rows.iter().any(|row| known.iter().any(|known| known.id == row.holder.id)) {
                return Ok(None);
            }
            if let Some(row) = rows.iter().find(|row| row.ended_at.is_none() || row.holder.live_owner().is_some()) {
                return Ok(Some(format!("the key's run has not ended; {}", advice(row))));
            }
            if let Some(unknown) = call_in_doubt_of(transaction, &has_key).await? {
                return Ok(Some(format!(
                    "the key's call of `{}` may have had its effect; look for the idempotency key {}, and tell `resolve_call` what you find",
                    excerpt(&unknown.call.name), unknown.idempotency_key
                )));
            }
            transaction.execute(&run::FORGET.apply(columns!(), &has_key)).await.map(|_| None)
        });
        refusal.await?.map_or(Ok(true), |refusal| Err(Error::invalid_input(refusal)))
    }

    /// Removes the account's runs that ended at least `age` ago, and returns how many. Their keys are
    /// free again, so choose an age after which no job is delivered again.
    ///
    /// A run with a call in doubt is [erased](Self::erase) instead, and is not counted. The call stays among
    /// the [unknown calls](Self::unknown_calls), and the key stays spent, until a prune after the call was
    /// resolved.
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
        let is_old = sql!(
            "account = {account} AND ended_at <= {cutoff} AND {is_unowned} AND NOT EXISTS (
                 SELECT 1 FROM aist_journal_runs other
                 WHERE other.account = {account} AND other.run_key = aist_journal_runs.run_key
                     AND COALESCE(other.ended_at, {cutoff} + 1) > {cutoff})",
            cutoff,
            is_unowned = is_unowned(),
        );
        let in_doubt = has_call_in_doubt();
        self.erase_old_runs(sql!("{is_old} AND {in_doubt}", is_old, in_doubt), cutoff).await?;
        let batch = sql!(
            "FROM aist_journal_runs WHERE {is_old} AND NOT {in_doubt} ORDER BY ended_at LIMIT {BATCH_SIZE}",
            is_old,
            in_doubt,
            BATCH_SIZE,
        );
        let with_their_keys = sql!(
            "id IN (SELECT id FROM (SELECT id {batch}) old UNION SELECT id FROM aist_journal_runs
                 WHERE account = {account} AND run_key IN (SELECT run_key {batch}))",
            batch,
        );
        let runs = self.in_batches(run::FORGET.apply(columns!(), &with_their_keys)).await?;

        self.erase_approvals_in_doubt(&sql!("account = {account}"), cutoff).await?;
        let decided = sql!(
            "id IN (SELECT id FROM aist_journal_deferred WHERE account = {account} AND state IN ('finished', 'denied')
                 AND is_uncertain = 0 AND updated_at <= {cutoff} AND {no_run} LIMIT {BATCH_SIZE})",
            cutoff, no_run = has_no_run_with_data(), BATCH_SIZE,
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

    /// The runs are found by a read, since that looks at every old run, and would hold up writers meanwhile.
    async fn erase_old_runs(&self, condition: Sql, cutoff: i64) -> Result<()> {
        let with_data =
            sql!("FROM aist_journal_runs WHERE is_erased = 0 AND {condition}", condition);
        let found: Vec<Id> = self.job(Lane::Reads).select(with_data).await?;
        let ids: Vec<_> = found.into_iter().map(|row| row.id).collect();
        for ids in ids.chunks(BATCH_SIZE) {
            let batch = sql!("id IN ({ids})", ids);
            self.batch(async move |transaction| erase_runs(transaction, &batch, cutoff).await)
                .await?;
        }
        Ok(())
    }
}

/// The SQL for a run that has a call or an approval in doubt, or whose key has.
fn has_call_in_doubt() -> Sql {
    sql!(
        "(EXISTS (SELECT 1 FROM aist_journal_calls WHERE run_id = aist_journal_runs.id AND {call_in_doubt})
          OR EXISTS (
              SELECT 1 FROM aist_journal_runs same CROSS JOIN aist_journal_calls
              WHERE same.account = {account} AND same.run_key = aist_journal_runs.run_key AND run_id = same.id AND {call_in_doubt})
          OR EXISTS (
              SELECT 1 FROM aist_journal_deferred approval
              WHERE approval.account = {account} AND approval.run_key = aist_journal_runs.run_key AND {approval_in_doubt} IS TRUE))",
        call_in_doubt = is_call_in_doubt(),
        approval_in_doubt = DeferredState::Started.condition(),
    )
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
