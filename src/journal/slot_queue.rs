//! Queues a client's runs until the journal has a free slot.
//!
//! Runs queue inside their client, and only the first of them asks for a slot. Clients queue in the
//! table of waiters, and go to the back with each slot that they get. A keyed run also has a row in
//! the table `aist_journal_queue`, where it is told if its key is dealt with elsewhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

use super::database::{LaneName, Transaction};
use super::subject::RunSubject;
use super::watcher::{Watcher, keep_clients_place};
use crate::context::{Event, RunContext};
use crate::error::Result;

/// A run's place in its client's queue. Dropping it lets the next run move up.
pub(super) struct QueuePlace {
    watcher: Arc<Watcher>,
    ticket: u64,
    run_id: String,
    /// Wakes this run, and no other.
    wake_up: Arc<Notify>,
    /// Whether the database may have rows for this place.
    is_stored: AtomicBool,
    /// The lane of the last write, so that the next cannot overtake it.
    lane: LaneName,
    is_announced: bool,
}

impl QueuePlace {
    /// `None` if the client has no limit.
    pub(super) fn join(watcher: &Arc<Watcher>, subject: &RunSubject) -> Option<Self> {
        watcher.limit?;
        let (ticket, wake_up) = watcher.add_to_queue(&subject.id);
        let (watcher, run_id) = (Arc::clone(watcher), subject.id.clone());
        let lane = LaneName::Bulk;
        Some(Self {
            watcher,
            ticket,
            run_id,
            wake_up,
            is_stored: false.into(),
            lane,
            is_announced: false,
        })
    }

    pub(super) fn is_first(&self) -> bool {
        self.watcher.is_first(self.ticket)
    }

    /// Adds what must happen when `begin` gets its slot: the client goes to the back, and the runs
    /// that queue for the same key are told.
    pub(super) fn pass_on_if_begun<'a>(&self, begin: Transaction<'a>) -> Transaction<'a> {
        let has_begun = "EXISTS (SELECT 1 FROM aist_journal_runs WHERE id = $id)";
        self.watcher
            .bind(begin)
            .run(format!("{TELL_QUEUED_RUNS} AND turn = $turn AND {has_begun}"))
            .run(format!(
                "UPDATE aist_journal_waiters SET since = $now WHERE id = $client AND {has_begun}"
            ))
    }

    /// Stores the place. Gives `false` if the run need not queue, since it has a record already.
    pub(super) async fn store(&mut self, subject: &RunSubject, is_first: bool) -> Result<bool> {
        let was_stored = self.is_stored.swap(true, Ordering::Relaxed);
        if !is_first && subject.key.is_none() {
            return Ok(true);
        }
        self.lane = if is_first { LaneName::Requests } else { LaneName::Bulk };
        let record = format!("SELECT id {}", subject.record_sql());
        let store = self.watcher.bind(subject.bind(self.watcher.journal.transaction(self.lane)));
        let enqueue = format!(
            "INSERT INTO aist_journal_queue (id, account, run_key, turn, client_id, created_at)
             SELECT $new_id, $account, $key, $turn, $client, $now WHERE NOT EXISTS ({record})
             ON CONFLICT (id) DO UPDATE SET has_record = 0"
        );
        let store = store.run_if(subject.key.is_some(), enqueue);
        let store = store.run(keep_clients_place(&format!("NOT EXISTS ({record})"))).run(record);
        let must_queue = store.first_row().await?.is_none();
        self.is_stored.store(was_stored || must_queue, Ordering::Relaxed);
        if must_queue && is_first {
            self.watcher.is_full.send_replace(true);
        }
        Ok(must_queue)
    }

    /// Waits until a slot may be free, or the key has a record. It sends `Event::Queued` once.
    pub(super) async fn wait(&mut self, run: &RunContext) {
        self.watcher.start_checking();
        if !self.is_announced {
            let mut is_full = self.watcher.is_full.subscribe();
            tokio::select! {
                biased;
                _ = is_full.wait_for(|is_full| *is_full) => {}
                () = self.wake_up.notified() => return,
            }
            self.is_announced = true;
            run.emit(|origin| Event::Queued { origin });
        }
        self.wake_up.notified().await;
    }

    /// Leaves the queue. The future ends when the database has heard of it.
    pub(super) fn leave(&self) -> impl Future<Output = ()> + use<> {
        let is_last = self.watcher.remove_from_queue(self.ticket);
        let written = self.is_stored.swap(false, Ordering::Relaxed).then(|| {
            let leave = self.watcher.bind(self.watcher.journal.transaction(self.lane));
            leave
                .with("id", &self.run_id)
                .run("DELETE FROM aist_journal_queue WHERE id = $id")
                .run_if(is_last, "DELETE FROM aist_journal_waiters WHERE id = $client")
                .commit()
        });
        async {
            // If this write fails, the row is ignored once its client has left the table of
            // waiters.
            if let Some(written) = written {
                let _ = written.await;
            }
        }
    }
}

/// The SQL from `FROM` on for the runs that queue in a live client. A key that queues twice counts once.
pub(super) const QUEUED_RUNS: &str = "FROM aist_journal_queue queued WHERE account = $account AND has_record = 0
    AND id = (
        SELECT MIN(same.id) FROM aist_journal_queue same JOIN aist_journal_waiters client ON client.id = same.client_id
        WHERE same.account = $account AND same.run_key = queued.run_key AND same.has_record = 0 AND expires_at > $now)
    AND NOT EXISTS (
        SELECT 1 FROM aist_journal_runs run
        WHERE run.account = $account AND run.run_key = queued.run_key AND run.turn = queued.turn)";

/// Wakes the runs that queue for `$key`, in whichever process, since it has a record now.
pub(super) const TELL_QUEUED_RUNS: &str =
    "UPDATE aist_journal_queue SET has_record = 1 WHERE account = $account AND run_key = $key";

impl Drop for QueuePlace {
    fn drop(&mut self) {
        drop(self.leave());
    }
}
