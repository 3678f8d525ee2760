//! When the next poll is due. No I/O and no clock.

use std::time::Duration;

const SHORTEST_ADAPTIVE_GAP: Duration = Duration::from_millis(250);

/// The schedule of a run's polls; see [`RunOptions::polling`](crate::RunOptions::polling).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Polling {
    is_adaptive: bool,
}

impl Polling {
    /// Every gap is the poll interval. This is the default, as in the TypeScript SDK.
    pub fn fixed() -> Self {
        Self::default()
    }

    /// A gap is a fifth of the time waited since the create or the last submit: at least 250 ms, and
    /// at most the poll interval. After a 429 it is the poll interval, until the next submit.
    ///
    /// This notices a change sooner, and sends more requests to a service whose rate limits are
    /// unknown.
    pub fn adaptive() -> Self {
        Self { is_adaptive: true }
    }

    pub(crate) fn gap(
        self,
        interval: Duration,
        waited: Duration,
        was_rate_limited: bool,
    ) -> Duration {
        if self.is_adaptive && !was_rate_limited {
            (waited / 5).max(SHORTEST_ADAPTIVE_GAP).min(interval)
        } else {
            interval
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_adaptive_gap_is_a_fifth_of_the_wait_within_its_bounds() {
        let millis = super::Duration::from_millis;
        for (interval, waited, gap) in
            [(1500, 0, 250), (1500, 4000, 800), (1500, u64::MAX, 1500), (10, 0, 10)]
        {
            assert_eq!(
                super::Polling::adaptive().gap(millis(interval), millis(waited), false),
                millis(gap)
            );
        }
    }
}
