//! The transaction that decides how a run begins (invariants 1 and 5).

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::Subject;
use super::claim::{Claimant, Taken};
use super::database::{Json, Transaction, sql, unusable};
use super::failure::Failure;
use super::listing::{RunState, read_ledger};
use super::occupancy::Occupancy;
use super::record::RunRecord;
use crate::error::{Cleanup, Error, Result};
use crate::ledger::{Ledger, Record};
use crate::task::Task;

/// `Run` is what the caller gets if it becomes the owner.
pub(crate) enum Admission<Run = Grant> {
    Granted(Run),
    /// The run has ended, with this outcome.
    Over(Result<Task>),
    /// The run has a live owner.
    Owned {
        id: String,
        task_uuid: Option<String>,
    },
    /// The run is new, and must wait. Ending the `abandoned` run would free a slot.
    NoSlot {
        abandoned: Option<String>,
    },
}

/// A run that this process now owns.
pub(crate) struct Grant {
    pub(crate) record: Arc<dyn Record>,
    pub(crate) is_new: bool,
    pub(crate) state: RunState,
    pub(crate) task_uuid: Option<String>,
    pub(crate) ledger: Ledger,
}

/// A [`Grant`] before its commit.
pub(super) struct Offer {
    taken: Taken,
    row: RunRow,
    is_new: bool,
    ledger: Ledger,
}

/// One try at beginning a run.
pub(super) struct Application {
    pub(super) claimant: Claimant,
    pub(super) subject: Subject,
    /// The id that a new run gets. It is chosen first, so that a retry finds the run.
    pub(super) new_id: String,
    /// Only the first in a client's own queue may take a slot.
    pub(super) is_first: bool,
    pub(super) queue: SlotQueue,
}

/// A client's place among those that share the account's slots.
#[derive(Clone)]
pub(super) struct SlotQueue {
    pub(super) limit: Option<usize>,
    pub(super) waiter_id: String,
    /// How long the place is kept without being renewed.
    pub(super) kept_for: Duration,
}

#[derive(Deserialize)]
pub(super) struct RunRow {
    id: String,
    run_key: Option<String>,
    request_digest: Option<String>,
    task_uuid: Option<String>,
    state: RunState,
    task: Option<Json<Task>>,
    failure: Option<Json<Failure>>,
    was_canceled: u8,
}

impl Application {
    pub(super) async fn decide(&self, transaction: &mut Transaction) -> Result<Admission<Offer>> {
        transaction.lock(&self.claimant.journal.account).await?;
        if let Some(row) = self.find(transaction).await? {
            return self.rejoin(transaction, row).await;
        }
        if self.subject.needs_slot()
            && let Some(refusal) = self.wait_unless_free(transaction).await?
        {
            return Ok(refusal);
        }
        let row = self.insert(transaction).await?;
        self.rejoin(transaction, row).await
    }

    pub(super) async fn find(&self, transaction: &mut Transaction) -> Result<Option<RunRow>> {
        let account = &*self.claimant.journal.account;
        let query = match &self.subject {
            Subject::Unkeyed => sql!("SELECT * FROM aist_journal_runs WHERE id = $1", &self.new_id),
            Subject::Keyed { key, turn, .. } => sql!(
                "SELECT * FROM aist_journal_runs WHERE account = $1 AND run_key = $2 AND turn = $3",
                account,
                key,
                *turn
            ),
            // The addition keeps SQLite from walking the account's runs by age.
            Subject::Task { uuid } => sql!(
                "SELECT * FROM aist_journal_runs WHERE account = $1 AND task_uuid = $2
                 ORDER BY created_at + 0 DESC LIMIT 1",
                account,
                uuid
            ),
        };
        transaction.first(&query).await
    }

    async fn rejoin(&self, transaction: &mut Transaction, row: RunRow) -> Result<Admission<Offer>> {
        if let Subject::Keyed { request_digest, .. } = &self.subject
            && *request_digest != row.request_digest
        {
            return Err(Error::invalid_input(
                "the key was used before with another assistant, input or turns; give each request a key of its own",
            ));
        }
        if matches!(row.state, RunState::Finished | RunState::Failed) {
            return Ok(Admission::Over(row.outcome()));
        }
        let owned = Admission::Owned { id: row.id.clone(), task_uuid: row.task_uuid.clone() };
        let offer = Offer::take(
            transaction,
            &self.claimant,
            &row.id,
            "state NOT IN ('finished', 'failed')",
        )
        .await?;
        Ok(offer.map_or(owned, |offer| {
            Admission::Granted(Offer { is_new: row.id == self.new_id, ..offer })
        }))
    }

    /// `None` if the run may take a slot.
    async fn wait_unless_free(
        &self,
        transaction: &mut Transaction,
    ) -> Result<Option<Admission<Offer>>> {
        let (journal, SlotQueue { limit, waiter_id, kept_for }) =
            (&self.claimant.journal, &self.queue);
        let Some(limit) = *limit else { return Ok(None) };
        if !self.is_first {
            return Ok(Some(Admission::NoSlot { abandoned: None }));
        }
        let account = &*journal.account;
        transaction
            .execute(&sql!(
                "DELETE FROM aist_journal_waiters WHERE account = $1 AND expires_at <= NOW_MS",
                account
            ))
            .await?;
        let occupancy = Occupancy::read(transaction, journal, waiter_id).await?;
        if occupancy.has_room(limit) {
            // The client's next run starts at the back, so clients take turns.
            transaction
                .execute(&sql!("DELETE FROM aist_journal_waiters WHERE id = $1", waiter_id))
                .await?;
            return Ok(None);
        }
        let keep_place = sql!(
            "INSERT INTO aist_journal_waiters (id, account, since, expires_at)
             VALUES ($1, $2, NOW_MS, NOW_MS + $3)
             ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
            waiter_id,
            account,
            *kept_for
        );
        transaction.execute(&keep_place).await?;
        Ok(Some(Admission::NoSlot { abandoned: occupancy.abandoned().next() }))
    }

    async fn insert(&self, transaction: &mut Transaction) -> Result<RunRow> {
        let (key, turn, digest, uuid) = match &self.subject {
            Subject::Unkeyed => (None, 0, None, None),
            Subject::Keyed { key, turn, request_digest } => {
                (Some(key.as_str()), *turn, request_digest.as_deref(), None)
            }
            Subject::Task { uuid } => (None, 0, None, Some(uuid.as_str())),
        };
        let state = if uuid.is_some() { "active" } else { "creating" };
        let insert = sql!(
            "INSERT INTO aist_journal_runs (id, account, run_key, turn, request_digest, task_uuid, state,
                 epoch, takeover_ms, owned_until, created_at, updated_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, 0, 0, NOW_MS, NOW_MS, NOW_MS) RETURNING *",
            &self.new_id, &*self.claimant.journal.account, key, turn, digest, uuid, state
        );
        transaction.first(&insert).await?.ok_or_else(|| unusable("a new run was not stored"))
    }
}

impl Offer {
    /// The run is read after it is taken, since its owner could write until then.
    pub(super) async fn take(
        transaction: &mut Transaction,
        claimant: &Claimant,
        id: &str,
        condition: &str,
    ) -> Result<Option<Self>> {
        let Some(taken) = claimant.take(transaction, id, condition).await? else { return Ok(None) };
        let row =
            transaction.first(&sql!("SELECT * FROM aist_journal_runs WHERE id = $1", id)).await?;
        let ledger = read_ledger(transaction, id).await?;
        Ok(row.map(|row| Self { taken, row, is_new: false, ledger }))
    }

    /// For after the commit.
    pub(super) fn accept(self, claimant: Claimant) -> Grant {
        let Self { taken, row, is_new, ledger } = self;
        let record = RunRecord::new(claimant.into_claim(taken), row.run_key, ledger.rounds.len());
        Grant {
            record: Arc::new(record),
            is_new,
            state: row.state,
            task_uuid: row.task_uuid,
            ledger,
        }
    }
}

impl RunRow {
    fn outcome(self) -> Result<Task> {
        if let Some(Json(task)) = self.task.filter(|_| self.state == RunState::Finished) {
            return Ok(task);
        }
        let error = self.failure.map(|Json(failure)| failure).unwrap_or_default().into_error();
        let cleanup = if self.was_canceled == 0 { Cleanup::NotNeeded } else { Cleanup::Confirmed };
        Err(error.about_task(&self.task_uuid.unwrap_or_default()).with_cleanup(cleanup))
    }
}
