//! Builds a reqwest client with the proxy and TLS settings.

use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::{Client, redirect, retry};
use secrecy::ExposeSecret;

use super::certificates::{read_identity, read_roots, set_up_failure};
use super::proxies::Proxy;
use super::settings::Settings;
use crate::error::Result;

/// Below common keep-alive limits, so that a connection is seldom reused just as it is closed.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn connector(settings: &Settings, proxy: Option<&Proxy>) -> Result<Client> {
    // Cargo unites features, so the application's other dependencies decide reqwest's defaults. Each one
    // that matters here is therefore set.
    let mut builder = Client::builder()
        .tls_backend_rustls()
        // With HTTP/2 all runs would share one connection, and every retry would reuse it after it went silent.
        .http1_only()
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate()
        .no_hickory_dns()
        .no_proxy()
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
        // Only this crate decides on retries. Unless reqwest may make none, it copies every request for one.
        .retry(retry::never().max_retries_per_request(0))
        .connect_timeout(settings.connect_timeout)
        .timeout(settings.request_timeout)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT);
    // Reqwest's default of 30 s would undercut a longer stall timeout.
    #[cfg(any(target_os = "android", target_os = "fuchsia", target_os = "linux"))]
    {
        builder = builder.tcp_user_timeout(None);
    }
    for pem in &settings.root_certificates {
        builder = builder.tls_certs_merge(read_roots(pem)?);
    }
    if let Some(pem) = &settings.client_certificate {
        builder = builder.identity(read_identity(pem.expose_secret())?);
    }
    if let Some(proxy) = proxy {
        builder = builder.proxy(proxy.parse()?);
    }
    builder.build().map_err(set_up_failure)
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
