//! The client, and what its clones share.

mod builder;
mod tasks;

use std::fmt;
use std::sync::Arc;

use crate::error::Result;
use crate::http::{BaseUrl, Http};
pub use builder::ClientBuilder;

/// A connection to one account on one AiST server.
///
/// Make one and clone it: clones are cheap, and share their connections.
///
/// ```
/// let client = aist_client::Client::new("https://aist.example", "my-token")?;
/// # Ok::<(), aist_client::Error>(())
/// ```
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    base_url: BaseUrl,
    http: Http,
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
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("base_url", &self.0.base_url).finish_non_exhaustive()
    }
}
