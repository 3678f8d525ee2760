//! The connection settings that every builder offers.

use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Proxy, redirect};
use secrecy::{ExposeSecret, SecretString};

use super::RetryPolicy;
use crate::error::{Error, Result};

/// Below common keep-alive limits, so that a connection is seldom reused just as it is closed.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Kept as given, and checked when the client is built.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) connect_timeout: Duration,
    pub(crate) request_timeout: Duration,
    pub(crate) stall_timeout: Duration,
    pub(crate) max_reply_bytes: usize,
    pub(crate) headers: Vec<(String, SecretString)>,
    pub(crate) proxy: Option<SecretString>,
    pub(crate) root_certificates: Vec<Vec<u8>>,
    pub(crate) retry: RetryPolicy,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(60),
            max_reply_bytes: 64 * 1024 * 1024,
            headers: Vec::new(),
            proxy: None,
            root_certificates: Vec::new(),
            retry: RetryPolicy::new(),
        }
    }
}

impl Settings {
    pub(super) fn connector(&self) -> Result<reqwest::Client> {
        if [self.connect_timeout, self.request_timeout, self.stall_timeout]
            .contains(&Duration::ZERO)
        {
            return Err(Error::invalid_input(
                "a timeout of zero would fail every request; use `Duration::MAX` for no limit",
            ));
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("aist-client/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(self.connect_timeout)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT);
        if let Some(url) = &self.proxy {
            builder = builder.proxy(Proxy::all(url.expose_secret().trim()).map_err(|error| {
                Error::invalid_input("the proxy URL is not valid").caused_by(error.without_url())
            })?);
        }
        for pem in &self.root_certificates {
            builder = builder.tls_certs_merge(certificates(pem)?);
        }
        builder.build().map_err(|error| {
            Error::invalid_input("TLS cannot be set up; check the root certificates")
                .caused_by(error)
        })
    }

    /// These go with each API request, and not with the connector, which also talks to storage.
    pub(super) fn api_headers(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        for (name, value) in &self.headers {
            let invalid = |problem| Error::invalid_input(format!("the header {name:?} {problem}"));
            let name = HeaderName::try_from(name.trim())
                .map_err(|error| invalid("has an invalid name").caused_by(error))?;
            if name == AUTHORIZATION {
                return Err(invalid("is made from the token, and cannot be set"));
            }
            let mut value = HeaderValue::try_from(value.expose_secret().trim())
                .map_err(|error| invalid("has an invalid value").caused_by(error))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>> {
    let invalid = || {
        Error::invalid_input("the root certificates are not PEM (`-----BEGIN CERTIFICATE-----`)")
    };
    let found = Certificate::from_pem_bundle(pem).map_err(|error| invalid().caused_by(error))?;
    if found.is_empty() { Err(invalid()) } else { Ok(found) }
}

/// The setters of a builder that keeps its [`Settings`] in the field `http`.
macro_rules! connection_setters {
    () => {
        /// The time allowed for making a connection. Default: 10 s.
        pub fn connect_timeout(mut self, limit: std::time::Duration) -> Self {
            self.http.connect_timeout = limit;
            self
        }

        /// How failed requests are repeated. Default: [`RetryPolicy::new`](crate::RetryPolicy::new).
        pub fn retry_policy(mut self, policy: crate::RetryPolicy) -> Self {
            self.http.retry = policy;
            self
        }

        /// The size above which a JSON reply is refused, while it streams. Default: 64 MiB.
        pub fn max_reply_bytes(mut self, limit: usize) -> Self {
            self.http.max_reply_bytes = limit;
            self
        }

        /// Sends this header with every API request. Its value is treated as a secret.
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.http.headers.push((name.into(), value.into().into()));
            self
        }

        /// Sends all requests through this HTTP or HTTPS proxy; the URL may hold a user name and
        /// password. Default: what `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` say.
        pub fn proxy(mut self, url: impl Into<String>) -> Self {
            self.http.proxy = Some(url.into().into());
            self
        }

        /// Trusts the certificates in this PEM text, besides the system's.
        pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
            self.http.root_certificates.push(pem.into());
            self
        }
    };
}
pub(crate) use connection_setters;
