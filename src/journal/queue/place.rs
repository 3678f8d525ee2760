//! A run's place in its client's queue.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};

use super::tables::tell_queued_runs;
use super::waiting::QueuedRun;
use super::watcher::Watcher;
use crate::error::Result;
use crate::journal::database::{Sql, sql};

/// The pause before a run whose cancel has failed is reclaimed again.
const RECLAIM_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Dropping it lets the next run move up.
pub(in crate::journal) struct QueuePlace {
    watcher: Arc<Watcher>,
    run: Arc<QueuedRun>,
    /// Whether the database may have a row for this place.
    has_waited: bool,
    is_announced: bool,
}

/// While it lives, and a moment longer, the client's queue starts no other reclaim of this run.
pub(in crate::journal) struct Reclaiming {
    watcher: Arc<Watcher>,
    id: String,
}

impl QueuePlace {
    /// `None` if the client has no limit.
    pub(in crate::journal) fn join(
        watcher: &Arc<Watcher>,
        id: &str,
        key: Option<String>,
        task_number: usize,
    ) -> Option<Self> {
        watcher.limit?;
        let wake_up = Notify::new();
        let no_slot_is_free = Notify::new();
        let run = Arc::new(QueuedRun {
            id: id.into(),
            key,
            task_number,
            is_unstored: true.into(),
            wake_up,
            no_slot_is_free,
        });
        watcher.waiting().add(&run);
        Some(Self { watcher: Arc::clone(watcher), run, has_waited: false, is_announced: false })
    }

    pub(in crate::journal) fn is_first(&self) -> bool {
        self.watcher.waiting().first().is_some_and(|first| first.id == self.run.id)
    }

    pub(in crate::journal) fn has_waited(&self) -> bool {
        self.has_waited
    }

    /// The runs whose end would free a slot.
    pub(in crate::journal) fn take_abandoned_runs(&self) -> Vec<String> {
        mem::take(&mut self.watcher.waiting().abandoned)
    }

    /// What must happen when the run gets its slot: the client goes to the back, and any other run that
    /// queues for the same key is told.
    pub(in crate::journal) fn statements_after_begin(&self) -> Vec<Sql> {
        let QueuedRun { key, task_number, .. } = &*self.run;
        let client = &self.watcher.client_id;
        let mut statements =
            vec![sql!("UPDATE aist_journal_waiters SET since = {now} WHERE id = {client}", client)];
        if let Some(key) = key {
            statements.push(sql!(
                "{tell} AND turn = {task_number}",
                tell = tell_queued_runs(key),
                task_number
            ));
        }
        statements
    }

    /// Waits until a slot may be free, or the key has a record. It calls `on_full` once, when it is sure that
    /// the run has to queue.
    pub(in crate::journal) async fn wait(
        &mut self,
        on_full: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.has_waited = true;
        if self.run.is_unstored.swap(false, Ordering::Relaxed) {
            self.watcher.waiting().arrivals.push(Arc::clone(&self.run));
            self.watcher.check_now();
        }
        if !self.is_announced {
            tokio::select! {
                biased;
                () = self.run.no_slot_is_free.notified() => {}
                () = self.run.wake_up.notified() => return Ok(()),
            }
            self.is_announced = true;
            on_full()?;
        }
        self.run.wake_up.notified().await;
        Ok(())
    }

    /// Leaves the queue. The future ends when the database has been told, or that has failed. Then the row
    /// is ignored once its client has left the table of waiters.
    pub(in crate::journal) fn leave(&self) -> impl Future<Output = ()> + use<> {
        let was_first = self.is_first();
        let (told, was_told) = oneshot::channel();
        let mut waiting = self.watcher.waiting();
        let has_row = waiting.remove(&self.run.id) && self.has_waited;
        if has_row {
            waiting.departures.push((self.run.id.clone(), told));
        }
        if has_row || (was_first && !waiting.is_empty()) {
            self.watcher.check_due.notify_one();
        }
        async {
            let _ = was_told.await;
        }
    }
}

impl Drop for QueuePlace {
    fn drop(&mut self) {
        drop(self.leave());
    }
}

impl Reclaiming {
    pub(in crate::journal) fn new(watcher: &Arc<Watcher>, id: &str) -> Self {
        watcher.waiting().reclaims.insert(id.into(), None);
        Self { watcher: Arc::clone(watcher), id: id.into() }
    }
}

impl Drop for Reclaiming {
    fn drop(&mut self) {
        let mut waiting = self.watcher.waiting();
        waiting
            .reclaims
            .insert(mem::take(&mut self.id), Some(Instant::now() + RECLAIM_RETRY_DELAY));
        // Otherwise a client whose runs never queue would remember every reclaim.
        waiting.forget_old_reclaims();
    }
}
