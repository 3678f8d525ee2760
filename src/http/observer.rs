//! Lets a run learn of the failures that retries hide from it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::error::Error;
use crate::event::{Event, Events};

#[derive(Default)]
pub(crate) struct Observer {
    pub(crate) events: Events,
    was_rate_limited: AtomicBool,
}

impl Observer {
    pub(crate) fn new(events: Events) -> Self {
        Self { events, was_rate_limited: AtomicBool::new(false) }
    }

    pub(crate) fn was_rate_limited(&self) -> bool {
        self.was_rate_limited.load(Ordering::Relaxed)
    }

    pub(crate) fn forget_rate_limit(&self) {
        self.was_rate_limited.store(false, Ordering::Relaxed);
    }

    pub(super) fn failed(&self, error: &Error) {
        self.was_rate_limited.fetch_or(error.status() == Some(429), Ordering::Relaxed);
    }

    pub(crate) fn retrying(&self, error: &Error, delay: Duration) {
        // The message stays out of the log: a server's words can echo arguments and results.
        tracing::debug!(status = error.status(), ?delay, "retrying");
        self.events.emit(|| Event::Retry { cause: error.to_string(), delay });
    }
}
