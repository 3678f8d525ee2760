//! The lease of a run in the journal. All that a key, a revocation or an owed cancel changes about a run is
//! decided here.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::changes::Change;
use super::reclaim::Reclaimer;
use super::record::{Claim, ClaimAnswer, Obstacle};
use super::subject::RunSubject;
use super::task_naming::name_task;
use crate::context::{Event, RunContext, StopReason};
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::http::RateLimitHook;
use crate::journal::database::Lane;
use crate::journal::handle::Journal;
use crate::journal::states::RunState;
use crate::journal::stored::RunRow;
use crate::lease::{AmendError, CancelOutcome, Grant, Lease, Queued, Release};
use crate::task::{Task, TaskStatus};
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, LedgerRound};

/// What every caller of a key gets after `cancel_run`, however its own run ended.
const REVOKED: ErrorKind = ErrorKind::Cancelled { by_key: true };

pub(in crate::journal) struct RunLease {
    claim: Claim,
    context: Arc<RunContext>,
    reclaimer: Reclaimer,
    is_granted: bool,
    /// Whether the journal refuses the task's uuid for good, so that no later try could find the task.
    is_uuid_refused: bool,
    /// If all that failed was a read, a task that has ended is still the key's outcome.
    has_failed_to_read: bool,
}

impl RunLease {
    pub(in crate::journal) fn new(
        subject: RunSubject,
        context: &Arc<RunContext>,
        reclaimer: Reclaimer,
    ) -> Self {
        let key = subject.key.clone();
        let claim = Claim::new(&reclaimer.watcher, subject, context);
        if key.is_some() {
            claim.status().set_key(key);
        }
        let context = Arc::clone(context);
        Self {
            claim,
            context,
            reclaimer,
            is_granted: false,
            is_uuid_refused: false,
            has_failed_to_read: false,
        }
    }

    /// Tries to own the record until that is granted, or the run has an outcome.
    async fn own(&mut self) -> Result<Grant> {
        let context = Arc::clone(&self.context);
        let mut queued = None;
        let mut answer = context.while_waiting(self.claim.try_to_own()).await??;
        loop {
            let obstacle = match answer {
                ClaimAnswer::Granted(grant) => {
                    self.is_granted = true;
                    return Ok(grant);
                }
                ClaimAnswer::Stored(outcome) => return Ok(Box::pin(self.replay(outcome)).await),
                ClaimAnswer::Wait(obstacle) => obstacle,
            };
            let is_queued = matches!(obstacle, Obstacle::Slot { .. });
            let next = Box::pin(self.try_again_after(obstacle, &mut queued));
            answer = if is_queued {
                context.while_queued(next).await??
            } else {
                context.while_waiting(next).await??
            };
        }
    }

    async fn try_again_after(
        &mut self,
        obstacle: Obstacle,
        queued: &mut Option<Queued>,
    ) -> Result<ClaimAnswer> {
        match obstacle {
            Obstacle::Owner(id) => self.reclaimer.watcher.owner_gone(&id).await,
            Obstacle::Slot { abandoned } => {
                // They go on in the background, so that a cancel that fails holds only its own slot.
                for id in abandoned {
                    drop(self.reclaimer.reclaim(&id));
                }
                if let Some(place) = &mut self.claim.place {
                    let nesting = self.reclaimer.client.nesting();
                    place
                        .wait(|| nesting.queue(&self.context).map(|mark| *queued = Some(mark)))
                        .await?;
                }
            }
            Obstacle::OwedCancel(id) => {
                self.reclaimer.reclaim(&id).await?;
            }
        }
        self.claim.try_to_own().await
    }

    async fn replay(&self, outcome: Result<Task>) -> Grant {
        // The outcome stands, even if its calls cannot be read.
        if let Ok(Ok(calls)) = self.context.while_waiting(self.claim.calls_in_doubt()).await {
            for call in calls {
                self.context.reporter.add_replayed_call(call.to_reported_call());
            }
        }
        let uuid = outcome.as_ref().map_or_else(Error::task_uuid, |task| Some(&task.uuid));
        self.context.set_task_uuid(uuid.map(Into::into));
        self.context.emit(|origin| Event::Replayed { origin });
        Grant { outcome: Some(outcome.map(Task::into_replay)), ..Grant::default() }
    }

    /// A key may have been canceled, and only this write can tell. So a keyed run returns its task only once
    /// the write is confirmed. If the journal misses it, the next owner reads the task again.
    async fn store_task(&self, task: Task) -> Result<Task> {
        let status = self.claim.status();
        let given_up = async {
            if status.is_keyed() {
                self.context.stopped().await;
            }
            sleep(self.reclaimer.settings.timeout).await;
        };
        let stored = tokio::select! {
            stored = self.claim.end(Change::Finished(&task)) => stored,
            () = given_up => self.context.check(),
        };
        if stored.is_err() {
            // So that `wait_for_cleanup` waits for the journal.
            self.reclaimer.client.cleanups().spawn(self.claim.end(Change::Released));
        }
        if status.is_revoked() {
            let was_canceled = task.status == TaskStatus::CANCELED;
            let cleanup = if was_canceled { Cleanup::Confirmed } else { Cleanup::NotNeeded };
            let error = Error::new(REVOKED)
                .about_task(&task.uuid)
                .with_cleanup(cleanup)
                .with_key_spent(true);
            return Err(match stored {
                _ if task.status != TaskStatus::COMPLETED => error,
                Ok(()) => error.with_last_task(task),
                Err(_) => error.with_last_task(task.into_replay()),
            });
        }
        match stored {
            // The key's next use counts the task's cost.
            Err(error) if status.is_keyed() => {
                Err(error.about_task(&task.uuid).with_last_task(task.into_replay()))
            }
            // The run's new owner is the one that counts the task's cost.
            Err(error) if StopReason::of(&error) == StopReason::TakenOver => Ok(task.into_replay()),
            _ => Ok(task),
        }
    }

    fn spend_key(&self) {
        if self.claim.status().is_keyed() {
            self.claim.status().note_key_spent();
        }
    }
}

impl Lease for RunLease {
    fn acquire(&mut self) -> BoxFuture<'_, Result<Grant>> {
        Box::pin(self.own())
    }

    /// The account may be full of abandoned tasks, which only a reclaim would ever end.
    fn on_rate_limit(&self) -> Option<RateLimitHook> {
        let reclaimer = self.reclaimer.clone();
        Some(Box::new(move || reclaimer.clone().reclaim_all().map(drop).boxed()))
    }

    fn record_task<'a>(&'a mut self, uuid: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async {
            let named = name_task(&self.claim.writer, uuid).await;
            self.is_uuid_refused = named.as_ref().is_err_and(|error| !error.is_transient());
            named
        })
    }

    fn finish(&mut self, task: Task) -> BoxFuture<'_, Result<Task>> {
        Box::pin(self.store_task(task))
    }

    fn record_failure(&mut self, error: &Error) -> AmendError {
        self.claim.writer.note_failure(error);
        let status = Arc::clone(self.claim.status());
        let is_keyed = status.is_keyed();
        // A caller that was stopped before it became the owner must still hear of its key's task.
        let waited_for = (is_keyed && !self.is_granted && error.is_stop())
            .then(|| self.claim.writer.subject.clone());
        let journal = self.reclaimer.watcher.journal.clone();
        let limit = self.reclaimer.settings.timeout;
        Box::new(move |error| {
            Box::pin(async move {
                let error = error.with_key_spent(status.is_key_spent()).of_keyed_run(is_keyed);
                match waited_for {
                    Some(subject) => match timeout(limit, find_record(&journal, &subject)).await {
                        Ok(Some(record)) => name_task_of(&record, error),
                        _ => error,
                    },
                    None if status.is_revoked() => error.superseded_by(REVOKED),
                    None => error,
                }
            })
        })
    }

    fn keep_alive(&self) -> BoxFuture<'static, ()> {
        Box::pin(self.claim.status().keep_alive())
    }

    fn keeps_task(&self, reason: StopReason, is_wanted: bool) -> bool {
        let status = self.claim.status();
        // The key leads the next try back to this task.
        let will_come_back =
            status.is_keyed() && matches!(reason, StopReason::Dropped | StopReason::OutOfReach);
        (is_wanted || will_come_back) && !status.is_revoked() && !self.is_uuid_refused
    }

    fn begin_cancel(&mut self, has_failed_to_read: bool) -> BoxFuture<'_, Result<bool>> {
        self.has_failed_to_read = has_failed_to_read;
        Box::pin(async {
            if self.is_uuid_refused {
                return Ok(true);
            }
            let is_owner = self.claim.owe_cancel().await?;
            if is_owner && !self.has_failed_to_read {
                self.spend_key();
            }
            Ok(is_owner)
        })
    }

    fn end_cancel<'a>(&'a mut self, outcome: Option<&'a CancelOutcome>) -> BoxFuture<'a, bool> {
        let change = match outcome {
            Some(_) if self.is_uuid_refused => Change::Withdrawn,
            None if self.is_uuid_refused => Change::CreateLost,
            Some(CancelOutcome::Ended(task))
                if self.has_failed_to_read && task.status != TaskStatus::CANCELED =>
            {
                Change::Recovered(task)
            }
            Some(outcome) => Change::Failed(outcome.cleanup()),
            // The cancel is still owed, and is left for another process.
            None => Change::Released,
        };
        if matches!(change, Change::Failed(_) | Change::Released) {
            self.spend_key();
        }
        self.claim.end(change).map(|stored| stored.is_ok()).boxed()
    }

    fn release(&mut self, how: Release) -> BoxFuture<'_, ()> {
        let change = match how {
            Release::Unused => Change::Withdrawn,
            Release::Untouched => Change::Released,
            Release::LostCreateReported => Change::LostCreateReported,
            Release::LostCreateUnreported => Change::CreateLost,
        };
        self.claim.end(change).map(drop).boxed()
    }
}

impl CallStore for RunLease {
    fn idempotency_key(&self, first_try: CallPosition) -> String {
        first_try.idempotency_key(&self.claim.writer.ownership.row_id)
    }

    fn save(
        &self,
        round: &LedgerRound,
        record: &CallRecord,
        deferral: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        self.claim.writer.save_call(round, record, deferral)
    }

    fn check(&self) -> BoxFuture<'static, Result<()>> {
        let ownership = &self.claim.writer.ownership;
        ownership.write(ownership.job(Lane::Owners), async |_, _| Ok(Ok(())))
    }

    fn is_durable(&self) -> bool {
        true
    }
}

/// The subject's record, if another run has made it.
async fn find_record(journal: &Journal, subject: &RunSubject) -> Option<RunRow> {
    let mut rows: Vec<RunRow> = journal.job(Lane::Reads).select(subject.record_sql()).await.ok()?;
    rows.pop().filter(|row| row.holder.id != subject.id)
}

/// Adds to `error` what has become of the record's task.
fn name_task_of(record: &RunRow, error: Error) -> Error {
    let Some(uuid) = &record.task_uuid else { return error.after_unclear_create() };
    error.about_task(uuid).with_cleanup(match record.state() {
        Ok(RunState::Active) => Cleanup::Kept,
        Ok(RunState::Canceling) => Cleanup::Pending,
        _ => Cleanup::NotNeeded,
    })
}
