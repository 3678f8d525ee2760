//! Locks a mutex without a way to panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: no lock in this crate is held while its data is half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
