//! What a run reports as it goes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use crate::error::Cleanup;

/// Something that happened in a run; see [`RunOptions::on_event`](crate::RunOptions::on_event).
///
/// Rounds count from 1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// No slot is free, so the run waits for one.
    #[non_exhaustive]
    Queued {},
    /// The task exists.
    #[non_exhaustive]
    Created {
        /// The task's id.
        uuid: String,
    },
    /// A round's results were handed over.
    #[non_exhaustive]
    ResultsSent {
        /// The round that they answer.
        round: u32,
        /// How many there were.
        count: usize,
    },
    /// A request failed, and will be sent again.
    #[non_exhaustive]
    Retry {
        /// The failure's message.
        cause: String,
        /// The wait before the next attempt.
        delay: Duration,
    },
    /// The clean-up of a run that ended early is over. This can come after the run has returned or
    /// was dropped.
    #[non_exhaustive]
    Cleanup {
        /// The task's id, if it is known.
        uuid: Option<String>,
        /// How it went; never [`Cleanup::Pending`].
        outcome: Cleanup,
        /// If it failed, the failure's message.
        cause: Option<String>,
    },
}

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Where a run's events go.
#[derive(Clone, Default)]
pub(crate) struct Events(Option<Listener>);

impl Events {
    pub(crate) fn to(listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// The event is made only if someone listens.
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(listener) = &self.0 {
            // Events also come from clean-up and from `Drop`, which a panic must not cut short.
            let _ = catch_unwind(AssertUnwindSafe(|| listener(&event())));
        }
    }
}
