//! Joins a journal to a client, whose leases then live in the database.

use std::any::Any;
use std::sync::Arc;

use super::handle::Journal;
use super::lease::{Reclaimer, RunLease, RunSubject};
use super::names::check_name;
use super::queue::Watcher;
use crate::client::{Client, ClientBuilder};
use crate::context::RunContext;
use crate::error::{Error, Result};
use crate::lease::{CleanupSettings, Lease, Leases};
use crate::task::TaskRequest;

pub(super) struct JournalLeases {
    /// The same client without these leases, so that neither keeps the other alive.
    client: Client,
    pub(super) watcher: Arc<Watcher>,
}

impl ClientBuilder {
    /// Records every run in `journal`, so that a crash repeats no side effect and leaks no slot. See
    /// the [`journal`](crate::journal) module.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    pub fn journal(mut self, journal: Journal) -> Self {
        self.make_leases = Some(Arc::new(move |client, limit| {
            check_name("journal's account", &journal.account)?;
            let journal = journal.clone().with_retry_timeout(client.retry_policy().retry_timeout());
            Ok(Arc::new(JournalLeases { client, watcher: Watcher::start(&journal, limit) }))
        }));
        self
    }
}

impl Client {
    pub(super) fn journal_leases(&self) -> Result<&JournalLeases> {
        let leases: &dyn Any = self.leases();
        leases.downcast_ref().ok_or_else(|| {
            Error::invalid_input("the client has no journal; give it one with `journal`")
        })
    }

    pub(super) fn journal(&self) -> Result<&Journal> {
        Ok(&self.journal_leases()?.watcher.journal)
    }
}

impl JournalLeases {
    pub(super) fn reclaimer(&self, settings: CleanupSettings) -> Reclaimer {
        Reclaimer { client: self.client.clone(), watcher: Arc::clone(&self.watcher), settings }
    }
}

impl Leases for JournalLeases {
    fn for_new_task(
        &self,
        key: Option<&str>,
        request: &TaskRequest,
        earlier_tasks: &[String],
        context: &Arc<RunContext>,
        cleanup: CleanupSettings,
    ) -> Result<Box<dyn Lease>> {
        let subject = RunSubject::new_task(key, request, earlier_tasks)?;
        Ok(Box::new(RunLease::new(subject, context, self.reclaimer(cleanup))))
    }

    fn for_resume(
        &self,
        uuid: &str,
        context: &Arc<RunContext>,
        cleanup: CleanupSettings,
    ) -> Result<Box<dyn Lease>> {
        Ok(Box::new(RunLease::new(RunSubject::resume(uuid)?, context, self.reclaimer(cleanup))))
    }
}
