//! Owning a run: taking its lease, writing to its record, and the heartbeat.

mod calls;
mod entries;
mod heartbeat;
mod ownership;
mod run;
mod subject;
mod task_naming;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::approvals::DeferredLease;
use super::handle::Journal;
use super::names::check_name;
use super::queue::Watcher;
use crate::context::RunContext;
use crate::error::Result;
use crate::lease::{Lease, Leases, Subject};
pub(super) use heartbeat::Heartbeat;
pub(super) use ownership::Ownership;
use run::RunLease;
use subject::{RunSubject, SubjectKind};

/// Makes the leases of a client that has a journal.
pub(crate) struct JournalLeases(Arc<Watcher>);

impl JournalLeases {
    pub(crate) fn new(journal: &Journal, limit: Option<usize>) -> Result<Self> {
        check_name("journal's account", &journal.account)?;
        Ok(Self(Watcher::start(journal, limit)))
    }
}

impl Leases for JournalLeases {
    fn lease(&self, subject: Subject<'_>, run: &Arc<RunContext>) -> Result<Box<dyn Lease>> {
        let subject = match subject {
            Subject::NewTask(task) => RunSubject::new_task(task)?,
            Subject::Task(uuid) => RunSubject::resume(uuid)?,
            Subject::AbandonedRun(id) => RunSubject::with_id(SubjectKind::Abandoned, id.into()),
            Subject::DeferredCall(id) => return Ok(Box::new(DeferredLease::new(&self.0, id, run))),
        };
        Ok(Box::new(RunLease::new(&self.0, subject, run)))
    }

    fn abandoned_runs(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(self.0.abandoned_runs())
    }
}
