//! Keeps the connections of different runtimes apart.
//!
//! A connection works only while the runtime that opened it is being driven. Multi-thread runtimes
//! always are, so they share a pool. Each current-thread runtime gets its own.

use std::collections::VecDeque;
use std::sync::Mutex;

use reqwest::{Client, Url};
use tokio::runtime::{Handle, Id, RuntimeFlavor};

use super::Settings;
use super::connectors::Connectors;
use crate::error::Result;
use crate::recovery::locked;

/// A program may make a runtime for each call, so the oldest pool is dropped beyond this.
const MAX_POOLS: usize = 128;

pub(super) struct Pools {
    settings: Settings,
    state: Mutex<State>,
}

struct State {
    /// Built to check the settings, and given to the first runtime that asks.
    unused: Option<Connectors>,
    /// `None` stands for all multi-thread runtimes.
    by_runtime: VecDeque<(Option<Id>, Connectors)>,
}

impl Pools {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let state = State { unused: Some(Connectors::new(settings)?), by_runtime: VecDeque::new() };
        Ok(Self { settings: settings.clone(), state: Mutex::new(state) })
    }

    pub(super) fn for_url(&self, url: &Url) -> Result<Client> {
        let runtime = Handle::try_current()
            .ok()
            .filter(|runtime| runtime.runtime_flavor() == RuntimeFlavor::CurrentThread)
            .map(|runtime| runtime.id());
        let mut state = locked(&self.state);
        if let Some((_, pool)) = state.by_runtime.iter().find(|(owner, _)| *owner == runtime) {
            return Ok(pool.for_url(url).clone());
        }
        let pool = state.unused.take().map_or_else(|| Connectors::new(&self.settings), Ok)?;
        let client = pool.for_url(url).clone();
        state.by_runtime.push_front((runtime, pool));
        state.by_runtime.truncate(MAX_POOLS);
        Ok(client)
    }
}
