//! A limit on how many runs have a task at once.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Semaphore;

use crate::recovery::locked;

pub(super) struct Slots {
    free: Semaphore,
    /// The number of slots that resumed runs have taken beyond the limit. That many must be
    /// released before a queued run goes on.
    excess: Mutex<usize>,
}

/// Released when dropped.
pub(super) struct Slot(Arc<Slots>);

impl Slots {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        let free = Semaphore::new(limit.min(Semaphore::MAX_PERMITS));
        Arc::new(Self { free, excess: Mutex::new(0) })
    }

    /// `None` if no slot is free, or another run is waiting for one.
    pub(super) fn try_take(self: &Arc<Self>) -> Option<Slot> {
        self.free.try_acquire().ok()?.forget();
        Some(Slot(Arc::clone(self)))
    }

    /// Waits for a slot, first come first served.
    pub(super) async fn queue(self: &Arc<Self>) -> Slot {
        // Only a closed semaphore returns no permit, and this one is never closed.
        if let Ok(permit) = self.free.acquire().await {
            permit.forget();
        }
        Slot(Arc::clone(self))
    }

    /// Takes a slot even if none is free, for a task that exists already.
    pub(super) fn take_beyond_limit(self: &Arc<Self>) -> Slot {
        let mut excess = self.excess();
        match self.free.try_acquire() {
            Ok(permit) => permit.forget(),
            Err(_) => *excess += 1,
        }
        Slot(Arc::clone(self))
    }

    fn excess(&self) -> MutexGuard<'_, usize> {
        locked(&self.excess)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut excess = self.0.excess();
        match excess.checked_sub(1) {
            Some(rest) => *excess = rest,
            None => self.0.free.add_permits(1),
        }
    }
}
