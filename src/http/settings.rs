//! The connection settings that every builder offers.

use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretSlice, SecretString};

use super::RetryPolicy;
use crate::error::{Error, Result};

pub(super) const DEFAULT_MAX_REPLY_BYTES: usize = 64 * 1024 * 1024;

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
    pub(crate) client_certificate: Option<SecretSlice<u8>>,
    pub(crate) retry: RetryPolicy,
    /// Whether a 307 or 308 within one origin is followed. No other redirect ever is.
    pub(crate) follows_own_redirects: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(60),
            max_reply_bytes: DEFAULT_MAX_REPLY_BYTES,
            headers: Vec::new(),
            proxy: None,
            root_certificates: Vec::new(),
            client_certificate: None,
            retry: RetryPolicy::new(),
            follows_own_redirects: false,
        }
    }
}

impl Settings {
    pub(super) fn check_timeouts(&self) -> Result<()> {
        if [self.connect_timeout, self.request_timeout, self.stall_timeout]
            .contains(&Duration::ZERO)
        {
            return Err(Error::invalid_input(
                "a timeout of zero would fail every request; use `Duration::MAX` for no limit",
            ));
        }
        Ok(())
    }

    /// The headers of each API request. They are not the connector's defaults, since it also talks
    /// to the storage host.
    pub(super) fn api_headers(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        for (name, value) in &self.headers {
            let (name, value) = parse_header(name, value.expose_secret())?;
            if name == AUTHORIZATION {
                return Err(Error::invalid_input(
                    "the header `Authorization` is made from the token, and cannot be set",
                ));
            }
            headers.insert(name, value);
        }
        Ok(headers)
    }
}

/// Reads a header as people paste it, and marks its value as secret.
pub(crate) fn parse_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    // A whole header line may have been given as the name.
    let shown = name.split([':', '=']).next().unwrap_or_default();
    let invalid = |problem| Error::invalid_input(format!("the header {shown:?} {problem}"));
    let name = HeaderName::try_from(name.trim())
        .map_err(|error| invalid("has an invalid name").caused_by(error))?;
    let mut value = HeaderValue::try_from(value.trim())
        .map_err(|error| invalid("has an invalid value").caused_by(error))?;
    value.set_sensitive(true);
    Ok((name, value))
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
        /// A reply may also hold about 200,000 objects or 2 million strings for each 64 MiB.
        pub fn max_reply_bytes(mut self, limit: usize) -> Self {
            self.http.max_reply_bytes = limit;
            self
        }

        /// Sends this header with every API request. Its value is treated as a secret.
        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.http.headers.push((name.into(), value.into().into()));
            self
        }

        /// Sends all requests through this HTTP, HTTPS or SOCKS proxy; the URL may hold a user name
        /// and password. Default: what `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` say,
        /// except that loopback is reached directly.
        pub fn proxy(mut self, url: impl Into<String>) -> Self {
            self.http.proxy = Some(url.into().into());
            self
        }

        crate::http::certificate_setters!();
    };
}
pub(crate) use connection_setters;

/// Those of the setters that an MCP server's builder has too.
macro_rules! certificate_setters {
    () => {
        /// Trusts the certificates in this PEM text, besides the system's.
        pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
            self.http.root_certificates.push(pem.into());
            self
        }

        /// Shows this certificate to a server that asks for one. The PEM text has the certificate, then any
        /// intermediate ones, and the unencrypted private key. It is treated as a secret. Default: none.
        pub fn client_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
            self.http.client_certificate = Some(pem.into().into());
            self
        }
    };
}
pub(crate) use certificate_setters;
