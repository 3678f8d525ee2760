//! What can be made to go wrong.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::Route;

/// What happens to one request; see [`FakeService::inject`](super::FakeService::inject).
///
/// Needs the feature `testing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Nothing: the request is served, and the next fault hits a later one.
    None,
    /// The request has no effect, and gets this status. One outside 200 to 999 becomes 500.
    Status(u16),
    /// The request has no effect, and gets 429 with a `Retry-After` of this many seconds.
    RetryAfter(u64),
    /// The request has its effect at once, and the reply comes this much later.
    Delay(Duration),
    /// The request has no effect, and the connection breaks.
    LostRequest,
    /// The request has its effect, and the connection breaks.
    LostReply,
    /// A read shows the task as it was before its latest change. Other requests are served.
    StaleRead,
}

type Queue = VecDeque<Box<dyn Iterator<Item = Fault> + Send>>;

/// The faults that wait for requests. They are drawn one by one, since they may be endless.
#[derive(Default)]
pub(super) struct Faults(HashMap<Route, Queue>);

impl Faults {
    pub(super) fn add(
        &mut self,
        route: Route,
        faults: impl Iterator<Item = Fault> + Send + 'static,
    ) {
        self.0.entry(route).or_default().push_back(Box::new(faults.fuse()));
    }

    pub(super) fn next(&mut self, route: Route) -> Fault {
        self.0.get_mut(&route).into_iter().flatten().flatten().next().unwrap_or(Fault::None)
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
