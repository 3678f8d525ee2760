//! One lease's hold on one row, which is a run or a deferred call (invariant 3).

use std::sync::Arc;
use std::{env, process};

use futures_util::future::BoxFuture;

use super::database::{LaneName, Row, Transaction};
use super::handle::Journal;
use super::heartbeat::Renewal;
use crate::context::{RunContext, RunId};
use crate::error::{Error, ErrorKind, Result};

/// The SQL for whether a row's owner has been heard from in time.
pub(super) const IS_OWNED: &str = "(owner IS NOT NULL AND owned_until > $now)";
/// The SQL for the row of this lease, as long as nobody has taken it over.
pub(super) const IS_MINE: &str = "id = $id AND owner = $owner";

pub(super) struct Ownership {
    pub(super) journal: Journal,
    pub(super) run: Arc<RunContext>,
    table: &'static str,
    pub(super) row_id: String,
    /// Its writes as the owner all use one lane, which keeps them in order.
    pub(super) lane: LaneName,
    /// Differs for each lease, so that a write that is sent again knows its own row (invariant 7).
    name: String,
    /// Set from the first write that may make this lease the owner.
    renewal: Option<Arc<Renewal>>,
    /// The row's epoch since this lease has had it. Each new owner raises it.
    epoch: i64,
    /// If the row was taken over: whether it had an owner, and until when.
    previous: Option<(bool, i64)>,
}

impl Journal {
    /// Whether the row, read with [`select_owned`], has an owner that is alive.
    pub(super) fn has_live_owner(&self, row: &Row) -> Result<bool> {
        Ok(row.flag("is_owned")? || self.heartbeat.revives(row.optional_text("owner")?.as_deref()))
    }
}

/// The start of a query for `columns`, and for those that tell who owns each row.
pub(super) fn select_owned(columns: &str) -> String {
    format!("SELECT {columns}, CASE WHEN {IS_OWNED} THEN 1 ELSE 0 END AS is_owned")
}

impl Ownership {
    pub(super) fn new(journal: &Journal, table: &'static str, run: &Arc<RunContext>) -> Self {
        let host = env::var("HOSTNAME").unwrap_or_default();
        let name = format!("{host}:{}:{}", process::id(), RunId::random());
        let (journal, run) = (journal.clone(), Arc::clone(run));
        Self {
            lane: journal.database.lane_for_owner(),
            journal,
            run,
            table,
            row_id: String::new(),
            name,
            renewal: None,
            epoch: 0,
            previous: None,
        }
    }

    /// Starts a transaction that knows `$id`, `$owner` and `$takeover`.
    pub(super) fn transaction(&self, lane: LaneName) -> Transaction<'_> {
        let transaction = self.journal.transaction(lane).with("id", &self.row_id);
        transaction.with("owner", &self.name).with("takeover", self.journal.takeover_after)
    }

    pub(super) fn owns(&self, row: &Row) -> Result<bool> {
        Ok(row.optional_text("owner")?.as_ref() == Some(&self.name))
    }

    /// Whether the row is one that this lease has made.
    pub(super) fn is_new(&self) -> bool {
        self.previous.is_none()
    }

    /// Call it before a write that may make this lease the owner of `row_id`. The row is renewed
    /// from then on, even if the run is slow to hear the answer.
    pub(super) fn prepare_to_own(&mut self, row_id: &str) {
        (self.row_id, self.renewal, self.previous) = (row_id.into(), None, None);
        let Journal { heartbeat, takeover_after, .. } = &self.journal;
        self.renewal = Some(Arc::new(heartbeat.renew(
            &self.name,
            self.table,
            row_id,
            *takeover_after,
            &self.run,
        )));
    }

    /// Call it with the row that the write gave, if it gave one. Gives whether this lease is the owner.
    pub(super) fn settle(&mut self, row: Option<&Row>) -> Result<bool> {
        let Some(row) = row else {
            self.renewal = None;
            return Ok(false);
        };
        self.epoch = row.number("epoch")?;
        self.renewal.iter().for_each(|renewal| renewal.set_held(true));
        Ok(true)
    }

    /// Takes the row, unless it has changed since it was read.
    pub(super) async fn take(&mut self, row: &Row) -> Result<bool> {
        self.prepare_to_own(&row.text("id")?);
        let owned_until = row.number("owned_until")?;
        if !self.owns(row)? {
            self.previous = Some((row.optional_text("owner")?.is_some(), owned_until));
        }
        // Workers of schema version 1 tell a takeover by the epoch.
        let take = format!(
            "UPDATE {} SET owner = $owner, epoch = epoch + 1, takeover_ms = $takeover, owned_until = $now + $takeover
             WHERE id = $id AND (owner = $owner OR (epoch = $epoch AND owned_until = $until AND state = $state))
             RETURNING epoch",
            self.table
        );
        let transaction = self.transaction(LaneName::Requests).run(take).with("until", owned_until);
        let taken =
            transaction.with("epoch", row.number("epoch")?).with("state", &row.text("state")?);
        let taken = taken.first_row().await?;
        self.settle(taken.as_ref())
    }

    /// Starts an owner's write. Its first statement locks the row against a takeover, renews it, and
    /// gives its state; see [`commit`](Self::commit).
    pub(super) fn write(&self) -> Transaction<'_> {
        self.transaction(self.lane).run(format!(
            "UPDATE {} SET updated_at = $now, owned_until = $now + takeover_ms WHERE {IS_MINE} RETURNING state, is_revoked, run_key",
            self.table
        ))
    }

    /// Commits a transaction that began with [`write`](Self::write), and gives the row as it was before.
    pub(super) fn commit(
        &self,
        transaction: Transaction<'_>,
    ) -> impl Future<Output = Result<Row>> + use<> {
        let (row, run) = (transaction.first_row(), Arc::clone(&self.run));
        async move {
            let row = row.await?.ok_or_else(|| Error::new(ErrorKind::TakenOver {}))?;
            if row.flag("is_revoked")? {
                run.revoke();
            }
            // A resume gets its key when the reply to the task's create arrives.
            if let Some(key) = row.optional_text("run_key")? {
                run.progress().key = Some(key);
            }
            Ok(row)
        }
    }

    /// Keeps trying `transaction` through any outage, and this lease alive until then. For what has
    /// happened already, and must not be forgotten.
    pub(super) fn until_stored<'a>(&self, transaction: Transaction<'a>) -> Transaction<'a> {
        transaction.until_stored(Arc::new(self.renewal.clone()))
    }

    /// Commits `transaction`, and lets go of the row.
    pub(super) fn release(&self, transaction: Transaction<'_>) -> BoxFuture<'static, Result<()>> {
        let release = "owner = NULL, owned_until = $now, updated_at = $now";
        self.commit_last(
            transaction.run(format!("UPDATE {} SET {release} WHERE {IS_MINE}", self.table)),
        )
    }

    /// Commits `transaction`, and gives the row back as it was found. So a caller that only looked in
    /// does not put off the time at which the run counts as abandoned.
    pub(super) fn give_back(&self, transaction: Transaction<'_>) -> BoxFuture<'static, Result<()>> {
        let Some((had_owner, owned_until)) = self.previous else {
            return self.release(transaction);
        };
        // Not the old name, which would let that owner write again if it woke.
        let transaction = transaction.with("nobody", had_owner.then_some("nobody"));
        let restore = "owner = $nobody, owned_until = $until";
        let restore = format!("UPDATE {} SET {restore} WHERE {IS_MINE}", self.table);
        self.commit_last(transaction.with("until", owned_until).run(restore))
    }

    fn commit_last(&self, transaction: Transaction<'_>) -> BoxFuture<'static, Result<()>> {
        // With no renewal, this lease has never been the owner.
        let Some(renewal) = &self.renewal else { return Box::pin(async { Ok(()) }) };
        renewal.set_held(false);
        // Once the name is gone from the row, only the epoch shows whose work this was (invariant 7).
        let after = format!("SELECT epoch, is_revoked FROM {} WHERE id = $id", self.table);
        let row = self.until_stored(transaction.run(after)).first_row();
        let (run, epoch) = (Arc::clone(&self.run), self.epoch);
        Box::pin(async move {
            match row.await? {
                Some(row) if row.flag("is_revoked")? => run.revoke(),
                Some(row) if row.number("epoch")? != epoch => {
                    return Err(Error::new(ErrorKind::TakenOver {}));
                }
                _ => {}
            }
            Ok(())
        })
    }
}
