//! Lets a run learn of the failures that retries hide from it.

use std::time::Duration;

use crate::error::Error;
use crate::event::{Event, Events};

#[derive(Default)]
pub(crate) struct Observer {
    pub(crate) events: Events,
}

impl Observer {
    pub(crate) fn new(events: Events) -> Self {
        Self { events }
    }

    pub(crate) fn retrying(&self, error: &Error, delay: Duration) {
        // The message stays out of the log: a server's words can echo arguments and results.
        tracing::debug!(status = error.status(), ?delay, "retrying");
        self.events.emit(|| Event::Retry { cause: error.to_string(), delay });
    }
}
