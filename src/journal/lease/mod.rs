//! Owning a run: claiming its record, writing to it, and reclaiming one that was abandoned.

mod calls;
mod changes;
mod reclaim;
mod record;
mod run;
mod subject;
mod task_naming;

pub(super) use reclaim::Reclaimer;
pub(super) use run::RunLease;
pub(super) use subject::RunSubject;
