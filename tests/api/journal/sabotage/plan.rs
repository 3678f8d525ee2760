//! Which commit goes wrong, and how.

use std::sync::Mutex;

use aist_client::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mishap {
    /// The transaction fails before its commit.
    Failure,
    /// It commits, and the reply is lost.
    LostReply,
    /// As the two above, and Postgres then stays out of reach.
    FailureThenOutage,
    LostReplyThenOutage,
    /// The commit waits for [`Plan::released`], so that a future can be dropped there.
    Held,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// The mishap, and how many commits pass before it.
    next: Mutex<Option<(Mishap, usize)>>,
    pub(crate) struck: CancellationToken,
    pub(crate) released: CancellationToken,
}

impl Plan {
    pub(crate) fn strike(&self, mishap: Mishap, after_commits: usize) {
        *self.next.lock().unwrap() = Some((mishap, after_commits));
    }

    pub(crate) fn call_off(&self) {
        *self.next.lock().unwrap() = None;
    }

    /// Counts a commit, and returns what is to happen to it.
    pub(super) fn at_commit(&self) -> Option<Mishap> {
        let mut next = self.next.lock().unwrap();
        let (mishap, left) = next.take()?;
        if left > 0 {
            *next = Some((mishap, left - 1));
            return None;
        }
        self.struck.cancel();
        Some(mishap)
    }
}
