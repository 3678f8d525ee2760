//! Lets a run learn of the failures that retries hide from it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::error::Error;
use crate::event::{Event, Events};

#[derive(Default)]
pub(crate) struct Observer {
    pub(crate) events: Events,
    was_rate_limited: AtomicBool,
    last_failure: Mutex<Option<String>>,
}

impl Observer {
    pub(crate) fn new(events: Events) -> Self {
        Self { events, ..Self::default() }
    }

    pub(crate) fn was_rate_limited(&self) -> bool {
        self.was_rate_limited.load(Ordering::Relaxed)
    }

    pub(crate) fn forget_rate_limit(&self) {
        self.was_rate_limited.store(false, Ordering::Relaxed);
    }

    pub(crate) fn replace_failure(&self, failure: Option<String>) -> Option<String> {
        std::mem::replace(
            &mut self.last_failure.lock().unwrap_or_else(PoisonError::into_inner),
            failure,
        )
    }

    pub(super) fn failed(&self, error: &Error) {
        self.replace_failure(Some(error.to_string()));
        self.was_rate_limited.fetch_or(error.status() == Some(429), Ordering::Relaxed);
    }

    pub(crate) fn retrying(&self, error: &Error, delay: Duration) {
        // The message stays out of the log: a server's words can echo arguments and results.
        tracing::debug!(status = error.status(), ?delay, "retrying");
        self.events.emit(|| Event::Retry { cause: error.to_string(), delay });
    }
}
