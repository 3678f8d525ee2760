//! One process's ownership of one row: a run, or a deferred call (invariant 3).

use std::sync::{Arc, Weak};
use std::{env, process};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Journal;
use super::database::{Access, Statement, Transaction, sql};
use super::heartbeat::OwnedRow;
use crate::error::{Error, ErrorKind, Result};
use crate::run_context::RunContext;
use crate::run_id::RunId;

/// The SQL for whether a row's owner is alive.
pub(super) const IS_OWNED: &str = "(owner IS NOT NULL AND owned_until > NOW_MS)";

/// A process that wants to own a row of `table`.
#[derive(Clone)]
pub(super) struct Claimant {
    pub(super) table: &'static str,
    pub(super) journal: Journal,
    /// Differs for each claim, so that a retry knows a row that its first attempt took.
    pub(super) owner: String,
    run: Weak<RunContext>,
}

/// A row that was taken, in a transaction that may not have been committed yet.
pub(super) struct Taken {
    pub(super) id: String,
    pub(super) epoch: i64,
}

/// Renewed by the heartbeat until its last write. If it is dropped before, the row is released.
pub(super) struct Claim {
    claimant: Claimant,
    pub(super) taken: Taken,
    /// Keeps the writes in order.
    turn: Arc<Mutex<()>>,
}

impl Claimant {
    pub(super) fn new(table: &'static str, journal: &Journal, run: Weak<RunContext>) -> Self {
        let host = env::var("HOSTNAME").unwrap_or_default();
        let owner = format!("{host}:{}:{}", process::id(), RunId::random());
        Self { table, journal: journal.clone(), owner, run }
    }

    /// Takes the row and raises its epoch, unless it has another live owner or fails `condition`.
    pub(super) async fn take(
        &self,
        transaction: &mut Transaction,
        id: &str,
        condition: &str,
    ) -> Result<Option<Taken>> {
        #[derive(Deserialize)]
        struct Row {
            epoch: i64,
        }
        let text = format!(
            "UPDATE {} SET owner = $2, epoch = epoch + 1, takeover_ms = $3, owned_until = NOW_MS + $3
             WHERE id = $1 AND (owner = $2 OR NOT {IS_OWNED}) AND {condition} RETURNING epoch",
            self.table
        );
        let row =
            transaction.first(&sql!(text, id, &self.owner, self.journal.takeover_after)).await?;
        Ok(row.map(|Row { epoch }| Taken { id: id.into(), epoch }))
    }

    /// For after the commit.
    pub(super) fn into_claim(self, taken: Taken) -> Claim {
        let row = OwnedRow {
            table: self.table,
            id: taken.id.clone(),
            takeover_after: self.journal.takeover_after,
            renewed: Instant::now(),
            run: self.run.clone(),
        };
        self.journal.database.heartbeat.add(self.owner.clone(), row);
        Claim { claimant: self, taken, turn: Arc::default() }
    }
}

impl Claim {
    pub(super) fn journal(&self) -> &Journal {
        &self.claimant.journal
    }

    /// Commits `statements` together, if the epoch is still this owner's.
    pub(super) fn write(&self, statements: Vec<Statement>) -> BoxFuture<'static, Result<()>> {
        let text = format!(
            "UPDATE {} SET updated_at = NOW_MS, owned_until = NOW_MS + takeover_ms WHERE id = $1 AND epoch = $2",
            self.claimant.table
        );
        let (input, turn) =
            ((sql!(text, &self.taken.id, self.taken.epoch), statements), Arc::clone(&self.turn));
        self.journal().spawn(|journal| async move {
            let _turn = turn.lock().await;
            journal
                .transact_here(Access::Write, &input, |transaction, (fence, statements)| {
                    Box::pin(write_fenced(transaction, fence, statements))
                })
                .await
        })
    }

    /// Commits `statements`, and lets go of the row.
    pub(super) fn write_last(
        &self,
        mut statements: Vec<Statement>,
    ) -> BoxFuture<'static, Result<()>> {
        self.journal().database.heartbeat.remove(&self.claimant.owner);
        let text = format!(
            "UPDATE {} SET owner = NULL, owned_until = NOW_MS WHERE id = $1",
            self.claimant.table
        );
        statements.push(sql!(text, &self.taken.id));
        self.write(statements)
    }

    pub(super) fn check(&self) -> BoxFuture<'static, Result<()>> {
        let text = format!("SELECT id FROM {} WHERE id = $1 AND epoch = $2", self.claimant.table);
        self.journal().transact(
            Access::Read,
            sql!(text, &self.taken.id, self.taken.epoch),
            |transaction, query| {
                Box::pin(async {
                    transaction
                        .first::<serde_json::Value>(query)
                        .await?
                        .map(drop)
                        .ok_or_else(taken_over)
                })
            },
        )
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.journal().database.heartbeat.remove(&self.claimant.owner) {
            drop(self.write_last(Vec::new()));
        }
    }
}

async fn write_fenced(
    transaction: &mut Transaction,
    fence: &Statement,
    statements: &[Statement],
) -> Result<()> {
    if transaction.execute(fence).await? == 0 {
        return Err(taken_over());
    }
    for statement in statements {
        transaction.execute(statement).await?;
    }
    Ok(())
}

fn taken_over() -> Error {
    Error::new(ErrorKind::TakenOver {})
}
