//! The grace: how long a read is suspected of being stale, that is, of showing an earlier state.

use std::time::{Duration, Instant};

/// A read is believed once more than `polls` in a row have shown the same, over at least `time`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grace {
    pub(crate) polls: u32,
    pub(crate) time: Duration,
}

/// The latest reads in a row that showed the same.
pub(crate) struct Streak<View>(Option<(View, Instant, u32)>);

impl Grace {
    /// The gap between polls that gets through the grace soonest, or `usual` if that is shorter.
    pub(crate) fn gap(self, usual: Duration) -> Duration {
        (self.time / self.polls.max(1)).max(Duration::from_millis(10)).min(usual)
    }
}

impl<View: PartialEq> Streak<View> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    /// Counts a read that showed `view`, and says whether it can now be believed.
    pub(crate) fn confirms(&mut self, view: View, now: Instant, grace: Grace) -> bool {
        self.0.take_if(|(earlier, ..)| *earlier != view);
        let (_, since, polls) = self.0.get_or_insert((view, now, 0));
        *polls = polls.saturating_add(1);
        *polls > grace.polls && now.duration_since(*since) >= grace.time
    }
}
