//! A limit on how many runs have a task at once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

use crate::error::{Error, Result};

pub(crate) struct Slots {
    free: Semaphore,
    /// How many slots resumed runs have taken beyond the limit. That many must be released before
    /// a queued run goes on.
    debt: Mutex<usize>,
}

/// Released when dropped.
pub(crate) struct Slot(Arc<Slots>);

impl Slots {
    pub(super) fn new(limit: usize) -> Result<Arc<Self>> {
        if limit == 0 {
            return Err(Error::invalid_input("`max_active_tasks(0)` would let no run start"));
        }
        let free = Semaphore::new(limit.min(Semaphore::MAX_PERMITS));
        Ok(Arc::new(Self { free, debt: Mutex::new(0) }))
    }

    /// Waits for a slot, first come first served.
    pub(crate) async fn queue(self: &Arc<Self>, on_wait: impl FnOnce()) -> Slot {
        let mut permit = self.free.try_acquire().ok();
        if permit.is_none() {
            on_wait();
            permit = self.free.acquire().await.ok();
        }
        // Only a closed semaphore gives none, and this one is never closed.
        if let Some(permit) = permit {
            permit.forget();
        }
        Slot(Arc::clone(self))
    }

    /// Takes a slot even if none is free, for a task that exists already.
    pub(crate) fn seize(self: &Arc<Self>) -> Slot {
        let mut debt = self.debt();
        match self.free.try_acquire() {
            Ok(permit) => permit.forget(),
            Err(_) => *debt += 1,
        }
        Slot(Arc::clone(self))
    }

    fn debt(&self) -> MutexGuard<'_, usize> {
        self.debt.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut debt = self.0.debt();
        match debt.checked_sub(1) {
            Some(rest) => *debt = rest,
            None => self.0.free.add_permits(1),
        }
    }
}
