//! Going on after a failure: the wait before the next attempt, a caught panic, and a poisoned lock.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};
use futures_util::FutureExt;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("panicked: {0}")]
struct Panic(String);

pub(crate) async fn catch_panic<T>(
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        Panic(literal.or(formatted).unwrap_or("no message").into())
    })?
}

/// For a callback that only watches, and so must not be able to end a run or its clean-up.
pub(crate) fn ignore_panic(callback: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(callback));
}

/// Waits that double from `first` up to `max`, each moved by up to half at random. They never end.
pub(crate) fn growing_delays(first: Duration, max: Duration) -> ExponentialBackoff {
    ExponentialBackoffBuilder::new()
        .with_initial_interval(first)
        .with_max_interval(max)
        .with_multiplier(2.0)
        .with_max_elapsed_time(None)
        .build()
}

/// Ignores poisoning: no lock in this crate is held while its data is half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
