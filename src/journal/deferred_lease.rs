//! The lease of a deferred call, which lets one process at a time approve it. Its ledger is one round
//! of that one call.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::database::{LaneName, Row};
use super::deferred::{Details, deny_revoked, unknown_id};
use super::ownership::{IS_MINE, Ownership};
use super::states::{DeferredState, deferred};
use super::watcher::Watcher;
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::lease::{
    CallChange, CallPosition, CallRecord, CallState, Entry, Grant, KnownTask, Lease, LeaseAnswer,
    Ledger, LedgerRound, Obstacle, OnDefer, TaskState,
};

/// The call counts as approved from its first write. If none comes, it stays undecided.
pub(super) struct DeferredLease {
    ownership: Ownership,
    watcher: Arc<Watcher>,
    id: String,
    idempotency_key: String,
}

impl DeferredLease {
    pub(super) fn new(watcher: &Arc<Watcher>, id: &str, run: &Arc<RunContext>) -> Self {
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
            if Details::or_stand_in(&row).is_erased {
                return Err(Error::new(ErrorKind::Erased {}));
            }
            let state = match row.variant("state")? {
                DeferredState::Denied => return Err(denied()),
                // With its output it has nothing left to run, and needs no owner.
                DeferredState::Finished => {
                    return self.grant(&row, CallState::Finished(row.json("output")?));
                }
                DeferredState::Started => CallState::Started,
                DeferredState::Undecided => CallState::Waiting,
            };
            if self.ownership.journal.has_live_owner(&row)? {
                return Ok(LeaseAnswer::Wait(Obstacle::Owner));
            }
            if self.ownership.take(&row).await? {
                return self.grant(&row, state);
            }
        }
    }

    fn grant(&mut self, row: &Row, state: CallState) -> Result<LeaseAnswer> {
        let Details { key, deferral, .. } = Details::read(row)?;
        self.idempotency_key = deferral.idempotency_key;
        let round =
            LedgerRound::new(deferral.round, vec![deferral.call], vec![CallRecord::new(state)]);
        Ok(LeaseAnswer::Granted(Grant {
            task: TaskState::Ended,
            task_uuid: Some(deferral.task_uuid),
            key,
            on_defer: OnDefer::Allow,
            is_for_fallback: deferral.is_for_fallback,
            ledger: Ledger { rounds: vec![round] },
            ..Grant::default()
        }))
    }

    /// A denial may come while the guards run, and whichever commits first holds.
    fn write_call(&self, change: CallChange<'_>) -> BoxFuture<'static, Result<()>> {
        let (ownership, write) = (&self.ownership, self.ownership.write());
        let before = ownership.commit(match change {
            CallChange::Started => write.run(deferred::START.apply("", IS_MINE)),
            CallChange::DidNotHappen => ownership.until_stored(
                write.run(deferred::UNDO_START.apply("", IS_MINE)).run(deny_revoked(IS_MINE)),
            ),
            CallChange::Finished(result) => {
                let doubt =
                    if result.is_in_doubt { ", is_uncertain = 1, resolution = NULL" } else { "" };
                let finish = deferred::FINISH.apply(&format!(", output = $output{doubt}"), IS_MINE);
                ownership.until_stored(write.with("output", json!(result.output)).run(finish))
            }
        });
        Box::pin(async {
            match before.await?.variant("state")? {
                DeferredState::Denied => Err(denied()),
                _ => Ok(()),
            }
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
        let ownership = &self.ownership;
        match entry {
            Entry::Call { change, .. } => self.write_call(change),
            Entry::Withdrawn => ownership.give_back(ownership.transaction(LaneName::Requests)),
            _ => ownership.release(ownership.transaction(ownership.lane)),
        }
    }

    fn note_failure(&mut self, _: &Error) {}

    fn idempotency_key(&self, _: CallPosition) -> String {
        self.idempotency_key.clone()
    }
}
