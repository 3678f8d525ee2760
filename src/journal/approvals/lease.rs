//! The lease of a deferred call, which lets one process at a time approve it. Its ledger is one round
//! of that one call.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::storing::{deny_if_revoked, unknown_id};
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::journal::database::{Lane, sql};
use crate::journal::lease::Ownership;
use crate::journal::queue::Watcher;
use crate::journal::states::{DeferredState, deferred};
use crate::journal::stored::{DeferredRow, Details, from_json};
use crate::journal::transitions::columns;
use crate::lease::{
    CallChange, CallPosition, CallRecord, CallState, Entry, Grant, KnownTask, Lease, LeaseAnswer,
    Ledger, LedgerRound, Obstacle, RoundKind, TaskState,
};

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
            let state = match row.state()? {
                DeferredState::Denied => return Err(denied()),
                // With its output it has nothing left to run, and needs no owner.
                DeferredState::Finished => {
                    return self
                        .grant(&row, CallState::Finished(from_json(row.output.as_deref())?));
                }
                DeferredState::Started => CallState::Started,
                DeferredState::Undecided => CallState::Waiting,
            };
            if self.ownership.journal.has_live_owner(&row.holder) {
                return Ok(LeaseAnswer::Wait(Obstacle::Owner));
            }
            if self.ownership.take(&row.holder, &row.state).await? {
                return self.grant(&row, state);
            }
        }
    }

    fn grant(&mut self, row: &DeferredRow, state: CallState) -> Result<LeaseAnswer> {
        let Details { key, deferral, .. } = row.details()?;
        self.idempotency_key = deferral.idempotency_key;
        let round =
            LedgerRound::new(deferral.round, vec![deferral.call], vec![CallRecord::new(state)]);
        Ok(LeaseAnswer::Granted(Grant {
            task: TaskState::Ended,
            task_uuid: Some(deferral.task_uuid),
            key,
            round_kind: RoundKind::Approval,
            is_for_fallback: deferral.is_for_fallback,
            ledger: Ledger { rounds: vec![round] },
            ..Grant::default()
        }))
    }

    /// A denial may come while the guards run, and whichever commits first holds.
    fn write_call(&self, change: CallChange<'_>) -> BoxFuture<'static, Result<()>> {
        let ownership = &self.ownership;
        let is_mine = ownership.is_mine();
        let (job, statements) = match change {
            CallChange::Started => {
                (ownership.job(Lane::Owners), vec![deferred::START.apply(columns!(), &is_mine)])
            }
            CallChange::DidNotHappen => (
                ownership.job_until_stored(),
                vec![deferred::UNDO_START.apply(columns!(), &is_mine), deny_if_revoked(&is_mine)],
            ),
            CallChange::Finished(result) => {
                let mut columns = columns!(output = json!(result.output));
                if result.is_in_doubt {
                    // What a person found about an earlier try says nothing of this one.
                    columns.extend(columns!(is_uncertain = true, resolution = sql!("NULL")));
                }
                (ownership.job_until_stored(), vec![deferred::FINISH.apply(columns, &is_mine)])
            }
        };
        ownership.write(job, async move |transaction, before| {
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
            Entry::Call { change, .. } => self.write_call(change),
            Entry::Withdrawn => self.ownership.give_back(),
            _ => self.ownership.release(Vec::new()),
        }
    }

    fn note_failure(&mut self, _: &Error) {}

    fn idempotency_key(&self, _: CallPosition) -> String {
        self.idempotency_key.clone()
    }
}
