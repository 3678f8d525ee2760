//! Builds reqwest clients with the proxy and TLS settings.

use std::env;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder, Proxy, Url, redirect};
use secrecy::ExposeSecret;

use super::Settings;
use crate::error::{Error, Result};
use crate::text::{unquoted, without_byte_order_marks};

/// Below common keep-alive limits, so that a connection is seldom reused just as it is closed.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

pub(crate) struct Connectors {
    usual: Client,
    /// Set if the environment names a proxy, which could not reach this machine's loopback.
    loopback: Option<Client>,
}

impl Connectors {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        if let Some(url) = &settings.proxy {
            let usual = build(builder(settings)?.proxy(proxy(unquoted(url.expose_secret()))?))?;
            return Ok(Self { usual, loopback: None });
        }
        let has_proxy = env::vars_os()
            .any(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy"));
        let loopback = if has_proxy { Some(build(builder(settings)?.no_proxy())?) } else { None };
        Ok(Self { usual: build(builder(settings)?)?, loopback })
    }

    pub(crate) fn for_url(&self, url: &Url) -> &Client {
        self.loopback.as_ref().filter(|_| is_loopback(url)).unwrap_or(&self.usual)
    }
}

fn builder(settings: &Settings) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .user_agent(HeaderValue::from_static(concat!("aist-client/", env!("CARGO_PKG_VERSION"))))
        // Compression is not asked for, so that a download keeps its size. Gzip that comes anyway is decoded.
        .default_headers(HeaderMap::from_iter([(
            ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        )]))
        .redirect(if settings.follows_own_redirects {
            within_origin()
        } else {
            redirect::Policy::none()
        })
        .connect_timeout(settings.connect_timeout)
        .timeout(settings.request_timeout)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT);
    // Reqwest's default of 30 s would undercut a longer stall timeout.
    #[cfg(any(target_os = "android", target_os = "fuchsia", target_os = "linux"))]
    {
        builder = builder.tcp_user_timeout(None);
    }
    for pem in &settings.root_certificates {
        builder = builder.tls_certs_merge(certificates(pem)?);
    }
    Ok(builder)
}

/// Follows only what keeps the method and the body, and never takes credentials to another origin.
fn within_origin() -> redirect::Policy {
    redirect::Policy::custom(|attempt| {
        let is_same_origin =
            attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
        if is_same_origin && matches!(attempt.status().as_u16(), 307 | 308) {
            redirect::Policy::default().redirect(attempt)
        } else {
            attempt.stop()
        }
    })
}

fn build(builder: ClientBuilder) -> Result<Client> {
    builder.build().map_err(|error| {
        Error::invalid_input("TLS cannot be set up; check the root certificates").caused_by(error)
    })
}

/// Reqwest connects directly if it does not know a proxy's scheme, so that is checked here.
fn proxy(text: &str) -> Result<Proxy> {
    let invalid = || Error::invalid_input("the proxy URL is not valid");
    let has_scheme = text.contains(":/");
    let url = if has_scheme { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let url = url.map_err(|error| invalid().caused_by(error))?;
    if !PROXY_SCHEMES.contains(&url.scheme()) || !url.has_host() {
        let schemes = PROXY_SCHEMES.join(", ");
        return Err(Error::invalid_input(format!(
            "the proxy URL needs a host, and one of these schemes: {schemes}"
        )));
    }
    Proxy::all(url).map_err(|error| invalid().caused_by(error.without_url()))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>> {
    let invalid = || {
        Error::invalid_input("the root certificates are not PEM (`-----BEGIN CERTIFICATE-----`)")
    };
    let found = Certificate::from_pem_bundle(&without_byte_order_marks(pem))
        .map_err(|error| invalid().caused_by(error))?;
    if found.is_empty() { Err(invalid()) } else { Ok(found) }
}
