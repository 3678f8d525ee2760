//! Watches the account for a client's waiting runs, and wakes only those that can go on.
//!
//! All of them share one read, whose cost does not depend on how many queue for a slot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::timeout;

use super::database::{LaneName, Row, Transaction};
use super::handle::Journal;
use super::ownership::select_owned;
use crate::context::RunId;
use crate::error::Result;
use crate::recovery::locked;

/// How often a client with waiting runs reads the account. A slot that another client frees idles
/// for half of this.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a dead client can keep its place among the waiters.
const MAX_PLACE_KEPT: Duration = Duration::from_secs(2);

/// The SQL for a run that nobody will come back for: its cancel is owed, it has no key and its owner
/// died, or it has had no owner for `$abandon_after`.
pub(super) const IS_ABANDONED: &str = "(ended_at IS NULL AND (owner IS NULL OR owned_until <= $now) AND (
    state = 'canceling' OR (run_key IS NULL AND owner IS NOT NULL) OR owned_until + $abandon_after <= $now))";

/// The SQL for whether a slot is left once the clients ahead of this one have had theirs.
pub(super) const HAS_FREE_SLOT: &str = "$limit >
    (SELECT COUNT(*) FROM aist_journal_runs WHERE account = $account AND ended_at IS NULL) +
    (SELECT COUNT(*) FROM aist_journal_waiters other
     WHERE account = $account AND expires_at > $now AND id <> $client AND NOT EXISTS (
         SELECT 1 FROM aist_journal_waiters own
         WHERE own.id = $client AND own.expires_at > $now AND (own.since, own.id) < (other.since, other.id)))";

pub(super) struct Watcher {
    pub(super) journal: Journal,
    pub(super) limit: Option<usize>,
    /// Whether no slot was free at the last check.
    pub(super) is_full: watch::Sender<bool>,
    client_id: String,
    waiting: Mutex<Waiting>,
    /// Makes the next check come at once.
    check_due: Arc<Notify>,
}

/// The runs of one client that wait for a slot or for another owner.
#[derive(Default)]
struct Waiting {
    /// The ids of the runs that need a slot, in order of arrival.
    queue: BTreeMap<u64, String>,
    next_ticket: u64,
    bells: HashMap<String, Arc<Notify>>,
    /// For each row whose owner is awaited, the signal that it has gone.
    owners: HashMap<String, Weak<SetOnce<()>>>,
    is_looking: bool,
}

impl Watcher {
    pub(super) fn start(journal: &Journal, limit: Option<usize>) -> Arc<Self> {
        let check_due = Arc::new(Notify::new());
        let watcher = Arc::new(Self {
            journal: journal.clone(),
            limit,
            is_full: watch::Sender::new(false),
            client_id: RunId::random().to_string(),
            waiting: Mutex::default(),
            check_due: Arc::clone(&check_due),
        });
        journal
            .database
            .runtime
            .spawn(Self::check_while_runs_wait(Arc::downgrade(&watcher), check_due));
        watcher
    }

    /// Gives the values that the SQL of this file needs.
    pub(super) fn bind<'a>(&self, transaction: Transaction<'a>) -> Transaction<'a> {
        transaction
            .with("client", &self.client_id)
            .with("limit", self.limit.unwrap_or(usize::MAX))
            .with("place_kept", self.journal.takeover_after.min(MAX_PLACE_KEPT))
            .with("abandon_after", self.journal.abandon_after)
    }

    /// Starts the regular checks, which stop whenever no run waits.
    pub(super) fn start_checking(&self) {
        if !std::mem::replace(&mut locked(&self.waiting).is_looking, true) {
            self.check_due.notify_one();
        }
    }

    pub(super) fn check_now(&self) {
        if locked(&self.waiting).has_anyone() {
            self.check_due.notify_one();
        }
    }

    /// Gives the run's number in the queue, and the signal that wakes it.
    pub(super) fn add_to_queue(&self, run_id: &str) -> (u64, Arc<Notify>) {
        let mut waiting = locked(&self.waiting);
        waiting.next_ticket += 1;
        let ticket = waiting.next_ticket;
        waiting.queue.insert(ticket, run_id.into());
        (ticket, Arc::clone(waiting.bells.entry(run_id.into()).or_default()))
    }

    pub(super) fn is_first(&self, ticket: u64) -> bool {
        locked(&self.waiting).queue.keys().next() == Some(&ticket)
    }

    /// Gives whether the queue is empty now.
    pub(super) fn remove_from_queue(&self, ticket: u64) -> bool {
        let mut waiting = locked(&self.waiting);
        let was_first = waiting.queue.keys().next() == Some(&ticket);
        if let Some(run_id) = waiting.queue.remove(&ticket) {
            waiting.bells.remove(&run_id);
        }
        if waiting.queue.is_empty() {
            self.is_full.send_replace(false);
        } else if was_first {
            self.check_due.notify_one();
        }
        waiting.queue.is_empty()
    }

    /// Waits until the run or the deferred call `id` has ended or has no live owner.
    pub(super) async fn owner_gone(&self, id: &str) {
        let gone = {
            let mut waiting = locked(&self.waiting);
            let gone = waiting.owners.get(id).and_then(Weak::upgrade).unwrap_or_default();
            waiting.owners.insert(id.into(), Arc::downgrade(&gone));
            gone
        };
        self.start_checking();
        gone.wait().await;
    }

    /// Oldest first.
    pub(super) async fn abandoned_runs(&self) -> Result<Vec<String>> {
        self.not_ours(&self.bind(self.journal.read()).run(find_abandoned()).commit().await?)
    }

    fn not_ours(&self, abandoned: &[Row]) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for row in abandoned {
            if !self.journal.heartbeat.revives(row.optional_text("owner")?.as_deref()) {
                ids.push(row.text("id")?);
            }
        }
        Ok(ids)
    }

    /// Ends when the client and all of its runs are dropped.
    async fn check_while_runs_wait(watcher: Weak<Self>, check_due: Arc<Notify>) {
        let mut pause = Duration::MAX;
        loop {
            let _ = timeout(pause, check_due.notified()).await;
            let Some(watcher) = watcher.upgrade() else { return };
            let has_anyone = {
                let mut waiting = locked(&watcher.waiting);
                waiting.is_looking = waiting.has_anyone();
                waiting.is_looking
            };
            pause = if has_anyone { CHECK_INTERVAL } else { Duration::MAX };
            if has_anyone && watcher.look().await.is_err() {
                // The waiting runs are woken, so that each meets the failure itself and gives up in
                // its own time.
                let mut waiting = locked(&watcher.waiting);
                waiting.wake_first();
                waiting.wake_owners_waiters(|_| true);
            }
        }
    }

    async fn look(&self) -> Result<()> {
        let (awaited, needs_slot): (HashSet<_>, _) = {
            let waiting = locked(&self.waiting);
            (waiting.owners.keys().cloned().collect(), !waiting.queue.is_empty())
        };
        let owners = select_owned("id, owner");
        let look = self.bind(self.journal.read()).patience(Duration::ZERO);
        let look = look.with("ids", awaited.iter().cloned().collect::<Vec<_>>()).run(format!(
            "{owners} FROM aist_journal_runs WHERE id IN ($ids) AND state NOT IN ('finished', 'failed') AND is_revoked = 0
             UNION ALL {owners} FROM aist_journal_deferred WHERE id IN ($ids) AND state IN ('undecided', 'started')"
        ));
        let slots = format!(
            "SELECT CASE WHEN {HAS_FREE_SLOT} THEN 1 ELSE 0 END AS has_free_slot, (SELECT COUNT(*)
                 FROM aist_journal_waiters WHERE id = $client AND expires_at > $now + $place_kept * 2 / 3) AS is_place_fresh"
        );
        let told = "SELECT id FROM aist_journal_queue WHERE client_id = $client AND has_record = 1";
        let look = look
            .run_if(needs_slot, slots)
            .run_if(needs_slot, find_abandoned())
            .run_if(needs_slot, told);
        let [owned, slots, abandoned, told] = look.commit_apart().await?;

        let mut still_owned = HashSet::new();
        for row in &owned {
            still_owned.extend(self.journal.has_live_owner(row)?.then_some(row.text("id")?));
        }
        let mut waiting = locked(&self.waiting);
        waiting.wake_owners_waiters(|id| awaited.contains(id) && !still_owned.contains(id));
        for row in &told {
            waiting.bells.get(&row.text("id")?).inspect(|wake_up| wake_up.notify_one());
        }
        let Some(slots) = slots.first().filter(|_| !waiting.queue.is_empty()) else {
            return Ok(());
        };
        let has_free_slot = slots.flag("has_free_slot")?;
        self.is_full.send_if_modified(|is_full| {
            std::mem::replace(is_full, !has_free_slot) == has_free_slot
        });
        if has_free_slot || !self.not_ours(&abandoned)?.is_empty() {
            waiting.wake_first();
        }
        if !has_free_slot && !slots.flag("is_place_fresh")? {
            let renewal =
                self.bind(self.journal.transaction(LaneName::Requests)).patience(Duration::ZERO);
            let sweep =
                "DELETE FROM aist_journal_waiters WHERE account = $account AND expires_at <= $now";
            drop(renewal.run(sweep).run(keep_clients_place("TRUE")).commit());
        }
        Ok(())
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.check_due.notify_one();
    }
}

impl Waiting {
    fn has_anyone(&self) -> bool {
        !self.queue.is_empty() || !self.owners.is_empty()
    }

    fn wake_first(&self) {
        self.queue
            .values()
            .next()
            .and_then(|id| self.bells.get(id))
            .inspect(|wake_up| wake_up.notify_one());
    }

    /// Also forgets the rows that nobody waits for any more.
    fn wake_owners_waiters(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.owners.retain(|id, gone| match gone.upgrade() {
            Some(gone) if is_gone(id) => gone.set(()).is_err(),
            gone => gone.is_some(),
        });
    }
}

fn find_abandoned() -> String {
    format!(
        "SELECT id, owner FROM aist_journal_runs WHERE account = $account AND {IS_ABANDONED} ORDER BY owned_until"
    )
}

/// The statement that gives the client a place among the waiters, or renews it, if `condition` holds.
pub(super) fn keep_clients_place(condition: &str) -> String {
    format!(
        "INSERT INTO aist_journal_waiters AS waiter (id, account, since, expires_at)
         SELECT $client, $account, $now, $now + $place_kept WHERE {condition}
         ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at,
             since = CASE WHEN waiter.expires_at > excluded.since THEN waiter.since ELSE excluded.since END"
    )
}
