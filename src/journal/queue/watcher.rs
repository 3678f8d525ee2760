//! Watches the account for a client's waiting runs, and wakes only those that can go on.
//!
//! All of them share one read, whose cost does not depend on how many queue for a slot.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::timeout;

use super::tables::{add_runs, has_free_slot, keep_clients_place};
use super::waiting::Waiting;
use crate::context::RunId;
use crate::error::Result;
use crate::journal::database::{Job, Lane, Sql, row, sql};
use crate::journal::handle::Journal;
use crate::journal::stored::{Holder, Id, is_unowned};
use crate::recovery::locked;

/// How often a client with waiting runs reads the account. A slot that another client frees idles
/// for half of this.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a dead client can keep its place among the waiters.
const MAX_PLACE_KEPT: Duration = Duration::from_secs(2);
/// So many take a few milliseconds to write, for which the account is locked.
const MAX_CHANGES_AT_ONCE: usize = 200;

pub(in crate::journal) struct Watcher {
    pub(in crate::journal) journal: Journal,
    pub(super) limit: Option<usize>,
    pub(super) client_id: String,
    /// Makes the next check come at once.
    pub(super) check_due: Arc<Notify>,
    waiting: Mutex<Waiting>,
}

row! { struct Slots { has_free_slot: bool = sql!("has_free_slot") } }

impl Watcher {
    pub(in crate::journal) fn start(journal: &Journal, limit: Option<usize>) -> Arc<Self> {
        let check_due = Arc::new(Notify::new());
        let watcher = Arc::new(Self {
            journal: journal.clone(),
            limit,
            client_id: RunId::random().to_string(),
            check_due: Arc::clone(&check_due),
            waiting: Mutex::default(),
        });
        journal
            .database
            .runtime
            .spawn(Self::check_while_runs_wait(Arc::downgrade(&watcher), check_due));
        watcher
    }

    pub(super) fn waiting(&self) -> MutexGuard<'_, Waiting> {
        locked(&self.waiting)
    }

    pub(in crate::journal) fn check_now(&self) {
        if !self.waiting().is_empty() {
            self.check_due.notify_one();
        }
    }

    /// Waits until the run or the deferred call `id` has ended or has no live owner.
    pub(in crate::journal) async fn owner_gone(&self, id: &str) {
        let gone = {
            let mut waiting = self.waiting();
            let gone = waiting.owners.get(id).and_then(Weak::upgrade).unwrap_or_default();
            waiting.owners.insert(id.into(), Arc::downgrade(&gone));
            gone
        };
        self.check_now();
        gone.wait().await;
    }

    pub(in crate::journal) fn has_free_slot(&self) -> Sql {
        has_free_slot(&self.client_id, self.limit.unwrap_or(usize::MAX))
    }

    /// The SQL for a run that nobody will come back for: its cancel is owed, it has no key and its owner
    /// died, or it has had no owner for `abandon_after`.
    pub(in crate::journal) fn is_abandoned(&self) -> Sql {
        sql!(
            "ended_at IS NULL AND {is_unowned}
             AND (state = 'canceling' OR (run_key IS NULL AND owner IS NOT NULL) OR owned_until + {time} <= {now})",
            is_unowned = is_unowned(),
            time = self.journal.abandon_after,
        )
    }

    /// Oldest first.
    pub(in crate::journal) async fn abandoned_runs(&self) -> Result<Vec<String>> {
        Ok(self
            .without_live_owner(self.journal.job(Lane::Reads).select(self.abandoned_sql()).await?))
    }

    fn abandoned_sql(&self) -> Sql {
        let is_abandoned = self.is_abandoned();
        sql!(
            "FROM aist_journal_runs WHERE account = {account} AND {is_abandoned} ORDER BY owned_until",
            is_abandoned
        )
    }

    fn without_live_owner(&self, rows: Vec<Holder>) -> Vec<String> {
        rows.into_iter().filter(|row| !self.journal.has_live_owner(row)).map(|row| row.id).collect()
    }

    /// A check that fails is not retried. It wakes the runs instead, so that each meets the failure itself
    /// and gives up in its own time.
    fn job(&self, lane: Lane) -> Job<'_> {
        Job::new(&self.journal.database, lane, &self.journal.account, Duration::ZERO)
    }

    /// Ends when the client and all of its runs are dropped.
    async fn check_while_runs_wait(watcher: Weak<Self>, check_due: Arc<Notify>) {
        let mut pause = Duration::MAX;
        let mut place_renewed = None;
        loop {
            let _ = timeout(pause, check_due.notified()).await;
            let Some(watcher) = watcher.upgrade() else { return };
            watcher.store_queue(&mut place_renewed).await;
            let is_idle = watcher.waiting().is_empty();
            if !is_idle && watcher.look().await.is_err() {
                let mut waiting = watcher.waiting();
                waiting.wake_first();
                waiting.wake_those_whose_owner(|_| true);
            }
            pause = if is_idle { Duration::MAX } else { CHECK_INTERVAL };
        }
    }

    /// Tells the database who has arrived and left, and keeps the client's place while its runs wait.
    async fn store_queue(&self, place_renewed: &mut Option<Instant>) {
        let (arrivals, departures, is_queueing) = {
            let mut waiting = self.waiting();
            let mut arrivals = take_some(&mut waiting.arrivals);
            arrivals.retain(|run| waiting.find(&run.id).is_some());
            let departures = take_some(&mut waiting.departures);
            if !waiting.arrivals.is_empty() || !waiting.departures.is_empty() {
                self.check_due.notify_one();
            }
            (arrivals, departures, waiting.first().is_some())
        };
        let client = &self.client_id;
        let kept = self.journal.takeover_after.min(MAX_PLACE_KEPT);
        let mut statements = Vec::new();
        if !departures.is_empty() {
            let ids: Vec<_> = departures.iter().map(|(id, _)| id.clone()).collect();
            statements.push(sql!("DELETE FROM aist_journal_queue WHERE id IN ({ids})", ids));
        }
        statements.extend(add_runs(client, &arrivals));
        if is_queueing && place_renewed.is_none_or(|time| time.elapsed() > kept / 3) {
            *place_renewed = Some(Instant::now());
            statements.push(sql!(
                "DELETE FROM aist_journal_waiters WHERE account = {account} AND expires_at <= {now}"
            ));
            statements.push(keep_clients_place(client, kept));
        } else if !is_queueing && place_renewed.take().is_some() {
            statements.push(sql!("DELETE FROM aist_journal_waiters WHERE id = {client}", client));
        }
        if statements.is_empty() && arrivals.is_empty() {
            return;
        }
        let account = Arc::clone(&self.journal.account);
        let stored = self.job(Lane::Requests).run(async move |transaction| {
            transaction.lock(&account).await?;
            for statement in &statements {
                transaction.execute(statement).await?;
            }
            Ok(())
        });
        let is_stored = stored.await.is_ok();

        let mut waiting = self.waiting();
        if is_stored {
            waiting.unannounced.extend(arrivals.iter().map(Arc::downgrade));
        } else {
            for run in &arrivals {
                run.send_to_look();
            }
        }
    }

    async fn look(&self) -> Result<()> {
        let awaited: Vec<_> = self.waiting().owners.keys().cloned().collect();
        let needs_slot = self.waiting().first().is_some();
        let owners = (!awaited.is_empty()).then(|| [
            sql!("FROM aist_journal_runs WHERE id IN ({awaited}) AND state NOT IN ('finished', 'failed') AND is_revoked = 0", awaited),
            sql!("FROM aist_journal_deferred WHERE id IN ({awaited}) AND (state IN ('undecided', 'started') OR is_uncertain = 1)", awaited),
        ]);
        let slots =
            sql!("FROM (SELECT {is_free} AS has_free_slot) slots", is_free = self.has_free_slot());
        let told = sql!(
            "FROM aist_journal_queue WHERE client_id = {client} AND has_record = 1",
            client = self.client_id
        );
        let abandoned = self.abandoned_sql();
        let look = self.job(Lane::Reads).run(async move |transaction| {
            let mut found = Findings::default();
            for query in owners.iter().flatten() {
                found.holders.extend(transaction.select(query).await?);
            }
            if needs_slot {
                found.told = transaction.select(&told).await?;
                found.is_full = !transaction
                    .select::<Slots>(&slots)
                    .await?
                    .iter()
                    .any(|slots| slots.has_free_slot);
            }
            if found.is_full {
                found.abandoned = transaction.select(&abandoned).await?;
            }
            Ok(found)
        });
        let Findings { holders, told, is_full, abandoned } = look.await?;

        let mut gone: HashSet<_> = awaited.into_iter().collect();
        for holder in holders.iter().filter(|holder| self.journal.has_live_owner(holder)) {
            gone.remove(&holder.id);
        }
        let abandoned = self.without_live_owner(abandoned);
        let mut waiting = self.waiting();
        waiting.wake_those_whose_owner(|id| gone.contains(id));
        for run in told.iter().filter_map(|row| waiting.find(&row.id)) {
            run.send_to_look();
        }
        waiting.set_abandoned(abandoned);
        if is_full {
            waiting.announce_that_no_slot_is_free();
        }
        if needs_slot && (!is_full || !waiting.abandoned.is_empty()) {
            waiting.wake_first();
        }
        Ok(())
    }
}

fn take_some<T>(changes: &mut Vec<T>) -> Vec<T> {
    changes.drain(..changes.len().min(MAX_CHANGES_AT_ONCE)).collect()
}

/// What one look at the account has found.
#[derive(Default)]
struct Findings {
    /// Of the awaited rows, those that have not ended.
    holders: Vec<Holder>,
    /// The queued runs whose key has a record.
    told: Vec<Id>,
    is_full: bool,
    abandoned: Vec<Holder>,
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.check_due.notify_one();
    }
}
