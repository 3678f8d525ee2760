//! The client, and what its clones share.

mod builder;
mod download;
mod list;
mod staged_file;
mod task_reply;
mod tasks;
mod upload;

use std::fmt;
use std::sync::Arc;

use tokio_util::task::TaskTracker;

use crate::error::Result;
use crate::http::{BaseUrl, Http, RetryPolicy};
use crate::lease::Leases;
pub use builder::ClientBuilder;
pub use download::Download;
pub(crate) use tasks::TaskRoutes;
pub use upload::Upload;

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
    shared: Arc<Shared>,
}

struct Shared {
    base_url: BaseUrl,
    http: Http,
    leases: Box<dyn Leases>,
    cleanups: TaskTracker,
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    journal: Option<crate::journal::Journal>,
}

impl Client {
    /// A client with the default settings.
    ///
    /// The URL may have a path prefix and a trailing slash, the token a `Bearer ` prefix, and both
    /// white space around them.
    ///
    /// # Errors
    ///
    /// As [`ClientBuilder::build`].
    pub fn new(base_url: impl Into<String>, token: impl Into<String>) -> Result<Self> {
        Self::builder(base_url, token).build()
    }

    /// A client with the default settings, for `AIST_BASE_URL` and `AIST_TOKEN`.
    ///
    /// # Errors
    ///
    /// As [`ClientBuilder::from_env`] and [`ClientBuilder::build`].
    pub fn from_env() -> Result<Self> {
        ClientBuilder::from_env()?.build()
    }

    /// Starts a client with settings of your own.
    pub fn builder(base_url: impl Into<String>, token: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(base_url.into(), token.into())
    }

    /// Waits until no run of this client or its clones is still cancelling its task.
    ///
    /// A dropped run cancels in the background, and so does one whose error says
    /// [`Cleanup::Pending`](crate::Cleanup::Pending). Call this before the program exits, after the
    /// runs were dropped; an aborted tokio task is dropped once its handle has been awaited. The
    /// request timeout and the retry policy bound the wait.
    pub async fn wait_for_cleanup(&self) {
        self.shared.cleanups.wait().await;
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn journal(&self) -> Result<&crate::journal::Journal> {
        self.shared.journal.as_ref().ok_or_else(|| {
            crate::Error::invalid_input("the client has no journal; give it one with `journal`")
        })
    }

    pub(crate) fn leases(&self) -> &dyn Leases {
        &*self.shared.leases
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
