//! The runs of one client that wait, and the signals that wake them. No I/O.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::{Notify, SetOnce, oneshot};

#[derive(Default)]
pub(super) struct Waiting {
    /// The runs that need a slot, in order of arrival.
    queue: BTreeMap<u64, Arc<QueuedRun>>,
    /// Their numbers there, by their ids.
    numbers: HashMap<String, u64>,
    next_number: u64,
    /// The runs that have begun to wait, and that the database has not been told of.
    pub(super) arrivals: Vec<Arc<QueuedRun>>,
    /// The runs that have left. Each sender is dropped once the database has been told.
    pub(super) departures: Vec<(String, oneshot::Sender<()>)>,
    /// The runs that the database has been told of, and that have not yet heard that no slot is free.
    pub(super) unannounced: Vec<Weak<QueuedRun>>,
    /// The abandoned runs that the first in the queue is to reclaim.
    pub(super) abandoned: Vec<String>,
    /// The runs that are being reclaimed, or else the time until which they are left alone.
    pub(super) reclaims: HashMap<String, Option<Instant>>,
    /// For each row whose owner is awaited, the signal that it has gone.
    pub(super) owners: HashMap<String, Weak<SetOnce<()>>>,
}

pub(super) struct QueuedRun {
    /// The id that the run will have.
    pub(super) id: String,
    pub(super) key: Option<String>,
    pub(super) task_number: usize,
    /// Whether the database is to be told of it when it next waits.
    pub(super) is_unstored: AtomicBool,
    /// A slot may be free, or the key may have a record.
    pub(super) wake_up: Notify,
    pub(super) no_slot_is_free: Notify,
}

impl QueuedRun {
    /// Has the run look for its key's record. If it finds none, it is stored anew.
    pub(super) fn send_to_look(&self) {
        self.is_unstored.store(true, Ordering::Relaxed);
        self.wake_up.notify_one();
    }
}

impl Waiting {
    pub(super) fn add(&mut self, run: &Arc<QueuedRun>) {
        self.next_number += 1;
        self.queue.insert(self.next_number, Arc::clone(run));
        self.numbers.insert(run.id.clone(), self.next_number);
    }

    /// Returns whether the run was in the queue.
    pub(super) fn remove(&mut self, id: &str) -> bool {
        let run = self.numbers.remove(id).and_then(|number| self.queue.remove(&number));
        if self.queue.is_empty() {
            self.unannounced.clear();
        }
        run.is_some()
    }

    pub(super) fn first(&self) -> Option<&QueuedRun> {
        self.queue.values().next().map(Arc::as_ref)
    }

    pub(super) fn find(&self, id: &str) -> Option<&QueuedRun> {
        self.queue.get(self.numbers.get(id)?).map(Arc::as_ref)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.owners.is_empty()
    }

    pub(super) fn wake_first(&self) {
        if let Some(first) = self.first() {
            first.wake_up.notify_one();
        }
    }

    pub(super) fn announce_that_no_slot_is_free(&mut self) {
        for run in self.unannounced.drain(..).filter_map(|run| run.upgrade()) {
            if !run.is_unstored.load(Ordering::Relaxed) {
                run.no_slot_is_free.notify_one();
            }
        }
    }

    /// Also forgets the rows that nobody waits for any more.
    pub(super) fn wake_those_whose_owner(&mut self, is_gone: impl Fn(&str) -> bool) {
        self.owners.retain(|id, gone| {
            let Some(gone) = gone.upgrade() else { return false };
            if is_gone(id) {
                let _ = gone.set(());
            }
            !gone.initialized()
        });
    }

    /// Keeps those of `ids` that no reclaim has tried just now.
    pub(super) fn set_abandoned(&mut self, mut ids: Vec<String>) {
        self.forget_old_reclaims();
        ids.retain(|id| !self.reclaims.contains_key(id));
        self.abandoned = ids;
    }

    pub(super) fn forget_old_reclaims(&mut self) {
        self.reclaims.retain(|_, until| until.is_none_or(|until| until > Instant::now()));
    }
}
