//! One lease's hold on one row, which is a run or a deferred call (invariant 3).

use std::sync::Arc;
use std::{env, process};

use futures_util::future::BoxFuture;

use super::database::{Job, Lane, Sequence, Sql, Transaction, row, sql};
use super::handle::Journal;
use super::heartbeat::Renewal;
use super::lease_status::LeaseStatus;
use super::stored::Holder;
use super::transitions::{Columns, assignments, columns};
use crate::context::{RunContext, RunId};
use crate::error::{Error, ErrorKind, Result};

pub(super) struct Ownership {
    pub(super) journal: Journal,
    pub(super) status: Arc<LeaseStatus>,
    pub(super) row_id: String,
    table: &'static str,
    sequence: Sequence,
    /// Differs for each lease, so that a write that is sent again knows its own row (invariant 7).
    name: String,
    /// Set from the first write that may make this lease the owner.
    renewal: Option<Arc<Renewal>>,
    /// The row's epoch since this lease has had it.
    epoch: i64,
    /// If the row was taken over: whether it had an owner, and until when.
    previous: Option<(bool, i64)>,
}

row! {
    /// What an owner's write learns of its row.
    pub(super) struct OwnRow { state: String, run_key: Option<String>, epoch: i64, is_revoked: bool }
}

impl Ownership {
    pub(super) fn new(journal: &Journal, table: &'static str, context: &Arc<RunContext>) -> Self {
        let host = env::var("HOSTNAME").unwrap_or_default();
        Self {
            journal: journal.clone(),
            status: LeaseStatus::new(context),
            row_id: String::new(),
            table,
            sequence: Sequence::default(),
            name: format!("{host}:{}:{}", process::id(), RunId::random()),
            renewal: None,
            epoch: 0,
            previous: None,
        }
    }

    /// A job that runs after all earlier ones of this lease.
    pub(super) fn job(&self, lane: Lane) -> Job<'_> {
        self.journal.job(lane).in_order_of(&self.sequence)
    }

    /// A job that is tried through any outage, and keeps this lease alive until then. It is for what has
    /// happened already, and must not be forgotten.
    pub(super) fn job_until_stored(&self) -> Job<'_> {
        self.job(Lane::Owners).until_stored(self.renewal.clone())
    }

    /// The SQL for this lease's row, as long as nobody has taken it over.
    pub(super) fn is_mine(&self) -> Sql {
        sql!("id = {id} AND owner = {name}", id = self.row_id, name = self.name)
    }

    pub(super) fn owns(&self, row: &Holder) -> bool {
        row.owner.as_ref() == Some(&self.name)
    }

    /// Whether the row is one that this lease has made.
    pub(super) fn is_new(&self) -> bool {
        self.previous.is_none()
    }

    /// Returns the columns that make this lease the owner of `row_id`. The row is renewed from now on, even
    /// if the run is slow to hear the answer.
    pub(super) fn claim(&mut self, row_id: &str) -> Columns {
        let Journal { heartbeat, takeover_after, .. } = &self.journal;
        self.row_id = row_id.into();
        self.previous = None;
        // The old renewal must go first, since it has the same name.
        self.renewal = None;
        let renewal =
            heartbeat.renew(&self.name, self.table, row_id, *takeover_after, &self.status);
        self.renewal = Some(Arc::new(renewal));
        let owned_until = sql!("{now} + {takeover_after}", takeover_after);
        columns!(owner = self.name, takeover_ms = takeover_after, owned_until)
    }

    /// Notes the epoch that a claim returned, or that it has failed. Returns whether this lease is the owner.
    pub(super) fn settle(&mut self, epoch: Option<i64>) -> bool {
        if let (Some(epoch), Some(renewal)) = (epoch, &self.renewal) {
            self.epoch = epoch;
            renewal.set_held(true);
        } else {
            self.renewal = None;
        }
        self.renewal.is_some()
    }

    /// Takes the row, unless it has changed since it was read in `state`.
    pub(super) async fn take(&mut self, row: &Holder, state: &str) -> Result<bool> {
        let Holder { id, epoch, owned_until, .. } = row;
        let claim = assignments(self.claim(id));
        if !self.owns(row) {
            self.previous = Some((row.owner.is_some(), *owned_until));
        }
        // The new epoch makes a rival that has read the same row fail.
        let take = sql!(
            "UPDATE {table} SET {claim}, epoch = epoch + 1
             WHERE id = {id} AND (owner = {name} OR (epoch = {epoch} AND owned_until = {owned_until} AND state = {state}))",
            table = Sql::text(self.table), claim, id, name = self.name, epoch, owned_until, state,
        );
        let job = self.job(Lane::Requests);
        let taken =
            job.run(async move |transaction| transaction.change::<OwnRow>(&take).await).await?;
        Ok(self.settle(taken.first().map(|row| row.epoch)))
    }

    /// The statement that locks the row against a takeover, and renews it.
    pub(super) fn touch(&self) -> Sql {
        sql!(
            "UPDATE {table} SET updated_at = {now}, owned_until = {now} + takeover_ms WHERE {is_mine}",
            table = Sql::text(self.table),
            is_mine = self.is_mine(),
        )
    }

    /// Does `work` as the row's owner, or fails with `TakenOver`. `work` is shown the row as it was before.
    pub(super) fn write(
        &self,
        job: Job<'_>,
        work: impl AsyncFn(&mut Transaction, &OwnRow) -> sqlx::Result<Result<()>> + Send + 'static,
    ) -> BoxFuture<'static, Result<()>> {
        let touch = self.touch();
        let status = Arc::clone(&self.status);
        let written = job.run(async move |transaction| {
            let Some(row) = transaction.change::<OwnRow>(&touch).await?.pop() else {
                return Ok(None);
            };
            Ok(Some((work(transaction, &row).await?, row)))
        });
        Box::pin(async move {
            let (outcome, row) =
                written.await?.ok_or_else(|| Error::new(ErrorKind::TakenOver {}))?;
            if row.is_revoked {
                status.revoke();
            }
            // A resume gets its key when the reply to the task's create arrives.
            if row.run_key.is_some() {
                status.set_key(row.run_key);
            }
            outcome
        })
    }

    /// `more`, and the columns that let go of the row.
    pub(super) fn releasing(more: Columns) -> Columns {
        [
            columns!(owner = sql!("NULL"), owned_until = sql!("{now}"), updated_at = sql!("{now}")),
            more,
        ]
        .concat()
    }

    /// Makes the first of `changes` that finds its row. Each is [releasing](Self::releasing). If none
    /// does, this only lets go of the row.
    pub(super) fn release(&self, changes: Vec<Sql>) -> BoxFuture<'static, Result<()>> {
        self.write_last(changes, Self::releasing(Vec::new()))
    }

    /// Puts the row back as it was found, so that a caller that did nothing does not restart the
    /// `abandon_after` timer.
    pub(super) fn give_back(&self) -> BoxFuture<'static, Result<()>> {
        let Some((had_owner, owned_until)) = self.previous else { return self.release(Vec::new()) };
        // Not the old name, which would let that owner write again if it woke.
        let owner = had_owner.then(|| String::from("nobody"));
        self.write_last(Vec::new(), columns!(owner, owned_until))
    }

    fn write_last(
        &self,
        mut changes: Vec<Sql>,
        otherwise: Columns,
    ) -> BoxFuture<'static, Result<()>> {
        // With no renewal, this lease has never been the owner.
        let Some(renewal) = &self.renewal else { return Box::pin(async { Ok(()) }) };
        renewal.set_held(false);
        let table = Sql::text(self.table);
        let otherwise = assignments(otherwise);
        changes.push(sql!(
            "UPDATE {table} SET {otherwise} WHERE {is_mine}",
            table,
            otherwise,
            is_mine = self.is_mine()
        ));
        let by_id = sql!("FROM {table} WHERE id = {id}", table, id = self.row_id);
        let written = self.job_until_stored().run(async move |transaction| {
            for change in &changes {
                if let Some(row) = transaction.change::<OwnRow>(change).await?.pop() {
                    return Ok(Some(row));
                }
            }
            Ok(transaction.select(&by_id).await?.pop())
        });
        let status = Arc::clone(&self.status);
        let epoch = self.epoch;
        Box::pin(async move {
            let Some(row) = written.await? else { return Ok(()) };
            if row.is_revoked {
                status.revoke();
            }
            // Once the name is gone from the row, only the epoch shows whose work this was (invariant 7).
            if row.epoch == epoch { Ok(()) } else { Err(Error::new(ErrorKind::TakenOver {})) }
        })
    }
}
