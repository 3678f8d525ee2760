//! The lease of a deferred call, which lets one process at a time approve it. Its ledger is one round
//! of that one call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::storing::{deny_if_revoked, unknown_id};
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::journal::database::{Job, Lane, Sql, sql};
use crate::journal::ownership::Ownership;
use crate::journal::queue::Watcher;
use crate::journal::states::{DeferredState, deferred};
use crate::journal::stored::{DeferredRow, Details, from_json};
use crate::journal::transitions::columns;
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, LedgerRound, Stage};

/// The call counts as approved from its first write. If none comes, it stays undecided.
///
/// It is released when it is dropped.
pub(super) struct DeferredLease {
    ownership: Ownership,
    watcher: Arc<Watcher>,
    id: String,
    /// Set once the lease is acquired.
    idempotency_key: Option<String>,
    /// Waits for the release. It is taken when that starts.
    cleanups: Option<TaskTracker>,
}

impl DeferredLease {
    pub(super) fn new(
        watcher: &Arc<Watcher>,
        id: &str,
        context: &Arc<RunContext>,
        cleanups: &TaskTracker,
    ) -> Self {
        Self {
            ownership: Ownership::new(&watcher.journal, deferred::TABLE, context),
            watcher: Arc::clone(watcher),
            id: id.into(),
            idempotency_key: None,
            cleanups: Some(cleanups.clone()),
        }
    }

    /// Waits until no other process approves the call. Returns its round, and whether the call was meant for
    /// `on_missing_tool`.
    pub(super) async fn acquire(&mut self) -> Result<(LedgerRound, bool)> {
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
                self.watcher.owner_gone(&self.id).await;
            } else if self.ownership.take(&row.holder, &row.state).await? {
                return self.grant(&row, stage);
            }
        }
    }

    fn grant(&mut self, row: &DeferredRow, stage: Stage) -> Result<(LedgerRound, bool)> {
        let Details { key, deferral, .. } = row.details()?;
        self.idempotency_key = Some(deferral.idempotency_key);
        self.ownership.status.set_key(key);
        self.ownership.status.context.set_task_uuid(Some(deferral.task_uuid));
        let position = CallPosition { round: deferral.round, index: 0 };
        let record = CallRecord::new(position, deferral.call.name.as_str().into(), deferral.call);
        let records = vec![CallRecord { stage, ..record }];
        Ok((LedgerRound { number: deferral.round, records }, deferral.is_for_fallback))
    }

    /// Waits for at most `limit`. The journal goes on with a write that takes longer.
    pub(super) async fn release(mut self, limit: Duration) {
        if let Some(released) = self.start_release() {
            let _ = timeout(limit, released).await;
        }
    }

    fn start_release(&mut self) -> Option<JoinHandle<Result<()>>> {
        let cleanups = self.cleanups.take()?;
        let released = match self.idempotency_key {
            Some(_) => self.ownership.release(Vec::new()),
            None => self.ownership.give_back(),
        };
        Some(cleanups.spawn_on(released, &self.watcher.journal.database.runtime))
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

impl Drop for DeferredLease {
    fn drop(&mut self) {
        self.start_release();
    }
}

impl CallStore for DeferredLease {
    fn idempotency_key(&self, _: CallPosition) -> String {
        self.idempotency_key.clone().unwrap_or_default()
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
