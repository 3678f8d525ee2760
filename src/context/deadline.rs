//! A run's timeout, and what its error says of the run.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::ErrorKind;
use crate::task::TaskStatus;

pub(super) struct Deadline {
    limit: Option<Duration>,
    started: Instant,
    pub(super) last_status: Option<TaskStatus>,
    /// The message of the last request's failure, until a request succeeds.
    pub(super) last_failure: Option<String>,
}

impl Deadline {
    pub(super) fn start(limit: Option<Duration>) -> Self {
        Self { limit, started: Instant::now(), last_status: None, last_failure: None }
    }

    pub(super) fn postpone(&mut self, time: Duration) {
        self.started += time;
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        Some(self.limit?.saturating_sub(self.started.elapsed()))
    }

    pub(super) fn timeout(&self) -> ErrorKind {
        ErrorKind::Timeout {
            limit: self.limit.unwrap_or_default(),
            last_status: self.last_status.clone(),
            last_failure: self.last_failure.clone(),
        }
    }
}
