//! Keeps the connections of different runtimes apart.
//!
//! A connection works only while the runtime that opened it is being driven. Multi-thread runtimes
//! always are, so they share a pool. Each current-thread runtime gets its own.

use std::collections::VecDeque;
use std::sync::Mutex;

use reqwest::{Client, Url};
use tokio::runtime::{Handle, Id, RuntimeFlavor};

use super::connector::connector;
use super::proxies::Proxies;
use super::settings::Settings;
use crate::error::Result;
use crate::recovery::locked;

/// A program may make a runtime for each call, so the oldest pool is dropped beyond this.
const MAX_POOLS: usize = 128;

pub(crate) struct Pools {
    settings: Settings,
    pub(super) proxies: Proxies,
    state: Mutex<State>,
}

struct State {
    /// Built to check the settings, and given to the first runtime that asks. It has no proxy from the
    /// environment.
    unused: Option<Client>,
    in_use: VecDeque<(Purpose, Client)>,
}

#[derive(PartialEq)]
struct Purpose {
    /// `None` stands for all multi-thread runtimes.
    runtime: Option<Id>,
    proxy_setting: Option<&'static str>,
}

impl Pools {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let proxies = Proxies::new(settings.proxy.as_ref());
        let state =
            State { unused: Some(connector(settings, proxies.given())?), in_use: VecDeque::new() };
        Ok(Self { settings: settings.clone(), proxies, state: Mutex::new(state) })
    }

    pub(crate) fn for_url(&self, url: &Url) -> Result<Client> {
        let runtime = Handle::try_current()
            .ok()
            .filter(|runtime| runtime.runtime_flavor() == RuntimeFlavor::CurrentThread)
            .map(|runtime| runtime.id());
        let proxy = self.proxies.for_url(url);
        let purpose = Purpose { runtime, proxy_setting: proxy.map(|proxy| proxy.setting) };
        let mut state = locked(&self.state);
        if let Some((_, client)) = state.in_use.iter().find(|(other, _)| *other == purpose) {
            return Ok(client.clone());
        }
        let unused = state.unused.take_if(|_| proxy.is_none() || self.proxies.given().is_some());
        let client = unused.map_or_else(|| connector(&self.settings, proxy), Ok)?;
        state.in_use.push_front((purpose, client.clone()));
        state.in_use.truncate(MAX_POOLS);
        Ok(client)
    }

    /// What an error says of a failed connection to `url`, if that goes through a proxy.
    #[cfg(feature = "mcp")]
    pub(crate) fn proxy_hint(&self, url: &Url) -> Option<String> {
        Some(self.proxies.for_url(url)?.hint())
    }
}
