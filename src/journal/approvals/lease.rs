//! The lease of a deferred call, which lets one process at a time approve it. Its ledger is one round
//! of that one call.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::storing::{deny_if_revoked, unknown_id};
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::journal::database::{Job, Lane, Sql, sql};
use crate::journal::lease::Ownership;
use crate::journal::queue::Watcher;
use crate::journal::states::{DeferredState, deferred};
use crate::journal::stored::{DeferredRow, Details, from_json};
use crate::journal::transitions::columns;
use crate::lease::{Entry, Grant, KnownTask, Lease, LeaseAnswer, Obstacle, TaskState};
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, LedgerRound, Stage};

/// The call counts as approved from its first write. If none comes, it stays undecided.
pub(in crate::journal) struct DeferredLease {
    ownership: Ownership,
    watcher: Arc<Watcher>,
    id: String,
    idempotency_key: String,
}

impl DeferredLease {
    pub(in crate::journal) fn new(watcher: &Arc<Watcher>, id: &str, run: &Arc<RunContext>) -> Self {
        let ownership = Ownership::new(&watcher.journal, deferred::TABLE, run);
        Self {
            ownership,
            watcher: Arc::clone(watcher),
            id: id.into(),
            idempotency_key: String::new(),
        }
    }

    async fn try_to_own(&mut self) -> Result<LeaseAnswer> {
        loop {
            let row = self.ownership.journal.find_deferred(&self.id).await?;
            let row = row.ok_or_else(|| unknown_id(&self.id))?;
            if row.details_or_stand_in().is_erased {
                return Err(Error::new(ErrorKind::Erased {}));
            }
            let stage = match row.state()? {
                DeferredState::Denied => return Err(denied()),
                // With its output it has nothing left to run, and needs no owner.
                DeferredState::Finished => {
                    return self.grant(&row, Stage::Answered(from_json(row.output.as_deref())?));
                }
                DeferredState::Started => Stage::Started,
                DeferredState::Undecided => Stage::Waiting,
            };
            if self.ownership.journal.has_live_owner(&row.holder) {
                return Ok(LeaseAnswer::Wait(Obstacle::Owner));
            }
            if self.ownership.take(&row.holder, &row.state).await? {
                return self.grant(&row, stage);
            }
        }
    }

    fn grant(&mut self, row: &DeferredRow, stage: Stage) -> Result<LeaseAnswer> {
        let Details { key, deferral, .. } = row.details()?;
        self.idempotency_key = deferral.idempotency_key;
        let position = CallPosition { round: deferral.round, index: 0 };
        let record = CallRecord::new(position, deferral.call.name.clone(), deferral.call);
        let records = vec![CallRecord { stage, ..record }];
        Ok(LeaseAnswer::Granted(Grant {
            task: TaskState::Ended,
            task_uuid: Some(deferral.task_uuid),
            key,
            is_for_fallback: deferral.is_for_fallback,
            rounds: vec![LedgerRound { number: deferral.round, records, was_reopened: false }],
            ..Grant::default()
        }))
    }

    /// A denial may come while the guards run, and whichever commits first holds.
    fn write_unless_denied(
        &self,
        job: Job<'_>,
        statements: Vec<Sql>,
    ) -> BoxFuture<'static, Result<()>> {
        self.ownership.write(job, async move |transaction, before| {
            if before.state == DeferredState::Denied.name() {
                return Ok(Err(denied()));
            }
            for statement in &statements {
                transaction.execute(statement).await?;
            }
            Ok(Ok(()))
        })
    }
}

fn denied() -> Error {
    Error::new(ErrorKind::AlreadyDecided { was_approved: false })
}

impl Lease for DeferredLease {
    fn ask(&mut self) -> BoxFuture<'_, Result<LeaseAnswer>> {
        Box::pin(self.try_to_own())
    }

    fn wait(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(self.watcher.owner_gone(&self.id))
    }

    fn look_up_task(&self) -> BoxFuture<'static, Option<KnownTask>> {
        Box::pin(ready(None))
    }

    fn name_task<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(ready(Ok(true)))
    }

    fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        match entry {
            Entry::Withdrawn => self.ownership.give_back(),
            _ => self.ownership.release(Vec::new()),
        }
    }

    fn note_failure(&mut self, _: &Error) {}
}

impl CallStore for DeferredLease {
    fn idempotency_key(&self, _: CallPosition) -> String {
        self.idempotency_key.clone()
    }

    fn save(
        &self,
        _: &LedgerRound,
        record: &CallRecord,
        _: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        let is_mine = self.ownership.is_mine();
        let statements = match record.stage.output() {
            Some(output) => {
                vec![deferred::FINISH.apply(columns!(output = json!(output)), &is_mine)]
            }
            None if record.stage == Stage::Started => {
                let start = deferred::START.apply(columns!(), &is_mine);
                return self.write_unless_denied(self.ownership.job(Lane::Owners), vec![start]);
            }
            None => {
                vec![deferred::UNDO_START.apply(columns!(), &is_mine), deny_if_revoked(&is_mine)]
            }
        };
        self.write_unless_denied(self.ownership.job_until_stored(), statements)
    }

    fn check(&self) -> BoxFuture<'static, Result<()>> {
        self.write_unless_denied(self.ownership.job(Lane::Owners), Vec::new())
    }

    fn is_durable(&self) -> bool {
        true
    }

    fn is_approval(&self) -> bool {
        true
    }
}
