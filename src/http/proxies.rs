//! Chooses the proxy for a URL.
//!
//! Reqwest could do that, but it passes over a proxy that it cannot read, and with its feature
//! `system-proxy`, which any other dependency can turn on, it asks the operating system too.

use std::env;
use std::net::IpAddr;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use crate::error::{Error, Result};
use crate::text::unquoted;

const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

pub(super) enum Proxies {
    Given(Proxy),
    FromEnvironment {
        for_http: Option<Proxy>,
        for_https: Option<Proxy>,
        /// Intercepts every host but those in `NO_PROXY`.
        hosts: Box<Matcher>,
    },
}

pub(super) struct Proxy {
    /// The setter or the variable that it comes from.
    pub(super) setting: &'static str,
    url: SecretString,
}

impl Proxies {
    pub(super) fn new(given: Option<&SecretString>) -> Self {
        if let Some(url) = given {
            return Self::Given(Proxy { setting: "proxy", url: url.clone() });
        }
        let proxy =
            |names| first_set(names).map(|(setting, url)| Proxy { setting, url: url.into() });
        // Under CGI, whoever sends the request can set `HTTP_PROXY`.
        let is_cgi = env::var_os("REQUEST_METHOD").is_some();
        let (_, exempt) = first_set(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
        Self::FromEnvironment {
            for_http: proxy(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"])
                .filter(|_| !is_cgi),
            for_https: proxy(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]),
            hosts: Matcher::builder()
                .all("http://any-proxy")
                .no(unquoted(&exempt))
                .build_lossy()
                .into(),
        }
    }

    pub(super) fn given(&self) -> Option<&Proxy> {
        match self {
            Self::Given(proxy) => Some(proxy),
            Self::FromEnvironment { .. } => None,
        }
    }

    pub(super) fn for_url(&self, url: &Url) -> Option<&Proxy> {
        let Self::FromEnvironment { for_http, for_https, hosts } = self else {
            return self.given();
        };
        let proxy = if url.scheme() == "https" { for_https } else { for_http }.as_ref()?;
        // A proxy could not reach this machine's loopback.
        let is_exempt = is_loopback(url)
            || url.as_str().parse().is_ok_and(|uri| hosts.intercept(&uri).is_none());
        (!is_exempt).then_some(proxy)
    }
}

impl Proxy {
    /// Reqwest connects directly if it does not know a proxy's scheme, so that is checked here.
    pub(super) fn parse(&self) -> Result<reqwest::Proxy> {
        let invalid = |problem: &str| {
            Error::invalid_input(format!("the proxy URL in `{}` {problem}", self.setting))
        };
        let text = unquoted(self.url.expose_secret());
        let has_scheme = text.contains(":/");
        let url = if has_scheme { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let url = url.map_err(|error| invalid("is not valid").caused_by(error))?;
        if !SCHEMES.contains(&url.scheme()) || !url.has_host() {
            return Err(invalid(&format!(
                "needs a host, and one of these schemes: {}",
                SCHEMES.join(", ")
            )));
        }
        reqwest::Proxy::all(url)
            .map_err(|error| invalid("is not valid").caused_by(error.without_url()))
    }

    /// For a connection that failed.
    pub(super) fn hint(&self) -> String {
        format!(
            "a proxy is set in `{}`, so check that it is up and reaches the server",
            self.setting
        )
    }
}

fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    let value = |name| Some(env::var_os(name)?.to_string_lossy().into_owned());
    names
        .iter()
        .find_map(|name| Some((*name, value(name).filter(|value| !unquoted(value).is_empty())?)))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
