//! The client, and what its clones share.

use std::fmt;
use std::sync::Arc;

use tokio_util::task::TaskTracker;

use crate::http::{BaseUrl, Http, RetryPolicy};
use crate::lease::{Leases, Nesting};

/// A connection to one account on one AiST server.
///
/// Make one and clone it: clones are cheap, and share their connections, token and slots. They
/// work from any number of tokio runtimes.
///
/// ```
/// let client = aist_client::Client::new("https://aist.example", "my-token")?;
/// # Ok::<(), aist_client::Error>(())
/// ```
#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) leases: Arc<dyn Leases>,
}

pub(super) struct Shared {
    pub(super) base_url: BaseUrl,
    /// That of `/api/tasks`, which is built once since every run needs it.
    pub(super) tasks_url: BaseUrl,
    pub(super) http: Http,
    pub(super) nesting: Arc<Nesting>,
    pub(super) cleanups: TaskTracker,
}

impl Client {
    /// Waits until no run of this client or its clones is still cancelling its task.
    ///
    /// A dropped run cancels in the background, and so does one whose error says
    /// [`Cleanup::Pending`](crate::Cleanup::Pending). Call this before the program exits, after the
    /// runs were dropped; an aborted tokio task is dropped once its handle has been awaited. The
    /// request timeout and the retry policy bound the wait.
    pub async fn wait_for_cleanup(&self) {
        self.shared.cleanups.wait().await;
    }

    pub(crate) fn leases(&self) -> &dyn Leases {
        &*self.leases
    }

    pub(crate) fn nesting(&self) -> &Arc<Nesting> {
        &self.shared.nesting
    }

    pub(crate) fn retry_policy(&self) -> &RetryPolicy {
        self.shared.http.retry_policy()
    }

    pub(crate) fn cleanups(&self) -> &TaskTracker {
        &self.shared.cleanups
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("base_url", &self.shared.base_url).finish_non_exhaustive()
    }
}
