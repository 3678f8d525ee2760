//! Settings for a client.

use std::env::{self, VarError};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::{Client, Shared};
use crate::error::{Error, Result};
use crate::http::{BaseUrl, Http, Settings, Token, connection_setters};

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
}

impl ClientBuilder {
    pub(super) fn new(base_url: String, token: String) -> Self {
        Self { base_url, token: token.into(), http: Settings::default() }
    }

    /// Starts a client for `AIST_BASE_URL` and `AIST_TOKEN`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), naming the variable that is missing.
    pub fn from_env() -> Result<Self> {
        Ok(Self::new(variable("AIST_BASE_URL")?, variable("AIST_TOKEN")?))
    }

    /// The time allowed for one attempt at a request, its reply included. Default: 30 s.
    pub fn request_timeout(mut self, limit: Duration) -> Self {
        self.http.request_timeout = limit;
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
        let token = Token::parse(self.token.expose_secret())?;
        if token.is_none() {
            return Err(Error::invalid_input("the token is empty"));
        }
        Ok(Client(Arc::new(Shared { base_url, http: Http::new(&self.http, token)? })))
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
        f.debug_struct("ClientBuilder").field("http", &self.http).finish_non_exhaustive()
    }
}
