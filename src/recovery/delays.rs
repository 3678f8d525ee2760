//! The waits between attempts, for requests and for the journal alike.

use std::time::Duration;

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// Waits that double from `first` up to `max`, each moved by up to half at random. They never end.
pub(crate) fn growing_delays(first: Duration, max: Duration) -> ExponentialBackoff {
    ExponentialBackoffBuilder::new()
        .with_initial_interval(first)
        .with_max_interval(max)
        .with_multiplier(2.0)
        .with_max_elapsed_time(None)
        .build()
}
