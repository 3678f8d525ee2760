//! Makes a journal's commits go wrong from outside the crate: through a relay in front of Postgres,
//! and through SQLite's own hooks.

mod plan;
mod relay;
mod sqlite_hooks;

use std::sync::Arc;

use aist_client::journal::Journal;
use sqlx::SqliteConnection;

use super::store::Store;
use crate::support::HOUR;
pub(super) use plan::{Mishap, Plan};
pub(super) use relay::{Link, Relay};

/// A way into a store that a test can break.
pub(super) struct Sabotage<'a> {
    store: &'a Store,
    pub(super) plan: Arc<Plan>,
    relay: Option<Relay>,
    file_lock: Option<SqliteConnection>,
}

impl<'a> Sabotage<'a> {
    pub(super) async fn new(store: &'a Store) -> Self {
        let plan = Arc::new(Plan::default());
        let mut relay = None;
        if store.is_postgres() {
            relay = Some(Relay::start(&store.location, &plan).await);
        } else {
            sqlite_hooks::follow(&store.location, &plan);
        }
        Self { store, plan, relay, file_lock: None }
    }

    /// No heartbeat falls among its commits.
    pub(super) async fn open(&self) -> Journal {
        let location = self.relay.as_ref().map_or(&self.store.location, |relay| &relay.location);
        Journal::open(location).await.unwrap().takeover_after(HOUR)
    }

    /// Postgres drops every connection, and SQLite's file is locked.
    pub(super) async fn begin_outage(&mut self) {
        if let Some(relay) = &self.relay {
            return relay.set(Link::Down);
        }
        let lock = self.file_lock.insert(self.store.sqlite_connection(HOUR).await);
        sqlx::raw_sql("BEGIN IMMEDIATE").execute(lock).await.unwrap();
    }

    pub(super) fn is_down(&self) -> bool {
        self.relay.as_ref().is_some_and(|relay| relay.link() == Link::Down)
    }

    pub(super) fn end_outage(&mut self) {
        self.file_lock = None;
        self.relay.iter().for_each(|relay| relay.set(Link::Up));
    }
}
