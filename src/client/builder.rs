//! Settings for a client.

use std::env::{self, VarError};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio_util::task::TaskTracker;

use super::handle::{Client, Shared};
use crate::error::{BoxError, Error, Result};
use crate::http::{BaseUrl, Http, Settings, Token, TokenProvider, connection_setters};
use crate::lease::{Leases, MemoryLeases, Nesting};

/// Builds a [`Client`]. A wrong setting is reported by [`build`](Self::build).
///
/// ```
/// use std::time::Duration;
///
/// let client = aist_client::Client::builder("https://aist.example", "my-token")
///     .request_timeout(Duration::from_secs(15))
///     .header("x-team", "billing")
///     .build()?;
/// # Ok::<(), aist_client::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    base_url: String,
    token: SecretString,
    http: Settings,
    token_provider: Option<TokenProvider>,
    max_active_tasks: Option<usize>,
    /// Without this, leases live in memory.
    pub(crate) make_leases: Option<MakeLeases>,
}

/// Takes the client as it would be without these leases, and its `max_active_tasks`.
type MakeLeases = Arc<dyn Fn(Client, Option<usize>) -> Result<Arc<dyn Leases>> + Send + Sync>;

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

impl ClientBuilder {
    fn new(base_url: String, token: String) -> Self {
        Self {
            base_url,
            token: token.into(),
            http: Settings::default(),
            token_provider: None,
            max_active_tasks: None,
            make_leases: None,
        }
    }

    /// Starts a client for `AIST_BASE_URL` and `AIST_TOKEN`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), naming the variable that is missing.
    pub fn from_env() -> Result<Self> {
        Ok(Self::new(variable("AIST_BASE_URL")?, variable("AIST_TOKEN")?))
    }

    /// Lets at most `limit` runs of this client and its clones have a task at once. The others
    /// wait in order of arrival. Default: no limit. The service allows an account five. With a
    /// journal, the limit counts the runs of every client that shares its account.
    ///
    /// A run's timeout starts when it gets its slot. A resumed run takes a slot without waiting,
    /// since its task exists already, and [`Client::create_task`] takes none.
    ///
    /// A run that a handler awaits on the same client needs a slot too. If every slot is held by a run that
    /// waits for such an inner run, the last inner one fails with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput). A run that the handler spawns, and the slots of other
    /// clients or processes, are not seen: give such runs a client and slots of their own.
    pub fn max_active_tasks(mut self, limit: usize) -> Self {
        self.max_active_tasks = Some(limit);
        self
    }

    /// Gets a new token when the service answers 401; the request is then tried once more.
    ///
    /// Requests that fail together share one call, which must end within the request timeout. The
    /// builder's own token is used first, and may now be empty.
    ///
    /// ```
    /// # async fn sign_in() -> std::io::Result<String> { Ok("token".into()) }
    /// let client = aist_client::Client::builder("https://aist.example", "")
    ///     .token_provider(|| async { Ok(sign_in().await?) })
    ///     .build()?;
    /// # Ok::<(), aist_client::Error>(())
    /// ```
    pub fn token_provider<F>(mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        self.token_provider = Some(Arc::new(move || Box::pin(provider())));
        self
    }

    /// The time allowed for one attempt at a request, its reply included. Default: 30 s.
    pub fn request_timeout(mut self, limit: Duration) -> Self {
        self.http.request_timeout = limit;
        self
    }

    /// How long an upload or a download may go without progress. It replaces the request timeout
    /// for them, and also bounds the wait for the reply to an upload. Default: 60 s.
    pub fn stall_timeout(mut self, limit: Duration) -> Self {
        self.http.stall_timeout = limit;
        self
    }

    connection_setters!();

    /// Checks the settings, and makes the client. Nothing is sent.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), naming the setting at fault: a URL with no
    /// scheme or an empty token, for example.
    pub fn build(self) -> Result<Client> {
        let base_url = BaseUrl::parse(&self.base_url, "base URL")?;
        let tasks_url = base_url.below(&["api", "tasks"])?;
        let token = Token::parse(self.token.expose_secret())?;
        if token.is_none() && self.token_provider.is_none() {
            return Err(Error::invalid_input("the token is empty"));
        }
        if self.max_active_tasks == Some(0) {
            return Err(Error::invalid_input("`max_active_tasks(0)` would let no run start"));
        }
        let http = Http::new(&self.http, token, self.token_provider)?;
        // A closed tracker still takes tasks, and its `wait` ends whenever it is empty.
        let cleanups = TaskTracker::new();
        cleanups.close();
        let nesting = Nesting::new(self.max_active_tasks);
        let leases = Arc::new(MemoryLeases::new(self.max_active_tasks, Arc::clone(&nesting)));
        let mut client = Client {
            shared: Arc::new(Shared { base_url, tasks_url, http, nesting, cleanups }),
            leases,
        };
        if let Some(make_leases) = self.make_leases {
            client.leases = make_leases(client.clone(), self.max_active_tasks)?;
        }
        Ok(client)
    }
}

/// `VarError` is not kept as the source, because it shows the value.
fn variable(name: &str) -> Result<String> {
    let problem = match env::var(name) {
        Ok(value) if !value.trim().is_empty() => return Ok(value),
        Ok(_) => "is empty",
        Err(VarError::NotPresent) => "is not set",
        Err(VarError::NotUnicode(_)) => "is not valid Unicode",
    };
    Err(Error::invalid_input(format!("the environment variable {name} {problem}")))
}

/// Leaves out the URL: until it is checked, it may hold a secret.
impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("http", &self.http)
            .field("max_active_tasks", &self.max_active_tasks)
            .finish_non_exhaustive()
    }
}
