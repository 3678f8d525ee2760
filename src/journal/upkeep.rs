//! Removes runs that have ended.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::Journal;
use super::database::{Access, Transaction, sql};
use crate::error::{Error, Result};

/// Small enough that runs are not held up while a large journal is pruned.
const PRUNE_BATCH: usize = 500;

#[derive(Deserialize)]
struct Row {
    id: String,
    run_key: Option<String>,
    ended_at: Option<u64>,
}

impl Journal {
    /// Frees `key`, so that its next use makes a new task, whose tools run anew. Gives whether the
    /// key was known.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the key's task may still be active, and
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn forget(&self, key: &str) -> Result<bool> {
        let input = (self.account.clone(), key.to_owned());
        self.transact(Access::Write, input, |transaction, (account, key)| {
            Box::pin(forget(transaction, account, key))
        })
        .await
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
        let mut total = 0;
        loop {
            let batch = self.transact(
                Access::Write,
                (self.account.clone(), age),
                |transaction, (account, age)| Box::pin(prune_batch(transaction, account, *age)),
            );
            match batch.await? {
                0 => return Ok(total),
                removed => total += removed,
            }
        }
    }
}

async fn forget(transaction: &mut Transaction, account: &str, key: &str) -> Result<bool> {
    transaction.lock(account).await?;
    let remove = sql!(
        "DELETE FROM aist_journal_runs WHERE account = $1 AND run_key = $2 RETURNING id, run_key, ended_at",
        account,
        key
    );
    let rows: Vec<Row> = transaction.rows(&remove).await?;
    if rows.iter().any(|row| row.ended_at.is_none()) {
        // The error rolls the removal back.
        return Err(Error::invalid_input(
            "the key's run has not ended; run it again to finish it, or call `cancel_abandoned_runs`",
        ));
    }
    Ok(!rows.is_empty())
}

async fn prune_batch(transaction: &mut Transaction, account: &str, age: Duration) -> Result<u64> {
    transaction.lock(account).await?;
    // The turns of one key go together, or a new first turn would find an old second one.
    let old = sql!(
        "SELECT id, run_key, ended_at FROM aist_journal_runs run
         WHERE account = $1 AND ended_at <= NOW_MS - $2 AND NOT EXISTS (
             SELECT 1 FROM aist_journal_runs other
             WHERE other.account = $1 AND other.run_key = run.run_key
                 AND COALESCE(other.ended_at, NOW_MS + 1) > NOW_MS - $2)
         LIMIT $3",
        account,
        age,
        PRUNE_BATCH
    );
    let rows: Vec<Row> = transaction.rows(&old).await?;
    if rows.is_empty() {
        // A call that has started has no output yet, or an unknown outcome that someone must see.
        transaction
            .execute(&sql!(
                "DELETE FROM aist_journal_deferred
             WHERE account = $1 AND state IN ('finished', 'denied') AND updated_at <= NOW_MS - $2",
                account,
                age
            ))
            .await?;
    }
    let keys: Vec<_> = rows.iter().filter_map(|row| row.run_key.as_ref()).collect();
    let ids: Vec<_> = rows.iter().map(|row| &row.id).collect();
    let by_key = sql!(
        "DELETE FROM aist_journal_runs WHERE run_key IN (SELECT value FROM ITEMS($1)) AND account = $2",
        json!(keys),
        account
    );
    let by_id =
        sql!("DELETE FROM aist_journal_runs WHERE id IN (SELECT value FROM ITEMS($1))", json!(ids));
    Ok(transaction.execute(&by_key).await? + transaction.execute(&by_id).await?)
}
