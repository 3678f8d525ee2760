//! What a run is responsible for: its lease and its task. This outlives a run that is dropped, and
//! is the one place that carries out an ending.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::cancel::{Fate, cancel_and_confirm, is_refusal};
use super::ending::{Cause, Ending, decide};
use super::options::RunOptions;
use crate::client::Client;
use crate::context::{RunContext, StopReason};
use crate::error::{Cleanup, Result};
use crate::http::Request;
use crate::lease::{Entry, Grant, Lease, OwedCancel, Subject, TaskState};
use crate::task::Task;

/// A run's lease, and what it knows of its task.
pub(super) struct OwnedRun {
    pub(super) client: Client,
    pub(super) context: Arc<RunContext>,
    pub(super) options: Arc<RunOptions>,
    pub(super) lease: Box<dyn Lease>,
    pub(super) task: TaskState,
    pub(super) owed_cancel: OwedCancel,
    /// A create in flight, which gives the uuid.
    pub(super) create: Option<BoxFuture<'static, Result<String>>>,
    /// Whether a create has given a uuid that the lease has not stored yet.
    is_uuid_unstored: bool,
}

impl OwnedRun {
    pub(super) fn new(
        client: &Client,
        context: &Arc<RunContext>,
        options: &Arc<RunOptions>,
        subject: Subject<'_>,
    ) -> Result<Self> {
        let is_resume = matches!(subject, Subject::Task(_));
        Ok(Self {
            lease: client.leases().lease(subject, context)?,
            client: client.clone(),
            context: Arc::clone(context),
            options: Arc::clone(options),
            task: if is_resume { TaskState::Unread } else { TaskState::Absent },
            owed_cancel: OwedCancel::None,
            create: None,
            is_uuid_unstored: false,
        })
    }

    /// Takes up the run where its lease was granted.
    pub(super) fn accept(&mut self, grant: &Grant) {
        self.task = grant.task;
        self.owed_cancel = grant.owed_cancel;
        let mut progress = self.context.progress();
        progress.task_uuid.clone_from(&grant.task_uuid);
        progress.key.clone_from(&grant.key);
    }

    /// Empty until the task has one.
    pub(super) fn uuid(&self) -> String {
        self.context.progress().task_uuid.clone().unwrap_or_default()
    }

    /// The request goes on if this future is dropped, so that its task can still be canceled.
    pub(super) async fn create_task(&mut self, request: Request) -> Result<()> {
        let client = self.client.clone();
        let context = Arc::clone(&self.context);
        self.task = TaskState::Unnamed;
        self.create = Some(Box::pin(async move {
            client.create_for_uuid(&request.only_while_the_run_lives(), &context).await
        }));
        self.finish_create().await?;
        self.store_uuid().await
    }

    /// Awaits a create that is in flight. This can be dropped and called again: the create goes on
    /// where it was.
    pub(super) async fn finish_create(&mut self) -> Result<()> {
        let Some(create) = &mut self.create else { return Ok(()) };
        let outcome = create.await;
        self.create = None;
        self.is_uuid_unstored = outcome.is_ok();
        self.task = match &outcome {
            Ok(_) => TaskState::Active,
            Err(error) if error.may_have_created_task() => TaskState::Unnamed,
            Err(_) => TaskState::Absent,
        };
        outcome.map(|uuid| self.context.progress().task_uuid = Some(uuid))
    }

    /// The task counts as absent afterwards if another run has resumed it first.
    async fn store_uuid(&mut self) -> Result<()> {
        let uuid = self.uuid();
        if !self.lease.name_task(&uuid).await? {
            self.task = TaskState::Absent;
        }
        self.is_uuid_unstored = false;
        Ok(())
    }

    pub(super) fn note_read(&mut self, outcome: &Result<Task>) {
        match outcome {
            Ok(_) => self.task = TaskState::Active,
            Err(error) if self.task == TaskState::Unread && error.is_not_found() => {
                self.task = TaskState::Absent;
            }
            Err(_) => {}
        }
    }

    pub(super) fn decide<'a>(&self, cause: Cause<'a>) -> (Ending<'a>, Cleanup) {
        let cause = match cause {
            Cause::Stopped(reason)
                if reason != StopReason::TakenOver && self.context.is_revoked() =>
            {
                Cause::Stopped(StopReason::Revoked)
            }
            cause => cause,
        };
        decide(cause, self.task, self.options.keep_task_on_error, self.context.is_keyed())
    }

    /// Ends the run, and gives what became of its task. A write that fails here changes nothing of
    /// that: the journal stores it later, or the run is taken over as that of a dead process is.
    pub(super) async fn end(
        &mut self,
        mut cause: Cause<'_>,
        cancel_reason: &str,
    ) -> Result<Cleanup> {
        let is_unannounced = self.is_uuid_unstored;
        if is_unannounced && let Err(error) = self.store_uuid().await {
            if StopReason::of(&error) == StopReason::TakenOver {
                cause = Cause::Stopped(StopReason::TakenOver);
            } else if !error.is_transient() {
                return self.cancel_unstored_task(cancel_reason).await;
            }
        }
        let (ending, cleanup) = self.decide(cause);
        if is_unannounced && cleanup == Cleanup::Kept {
            // The hook is where the application saves the uuid of a task that it may resume.
            let _ = self.options.announce_created(&self.context, &self.uuid()).await;
        }
        let last_entry = match ending {
            Ending::Cancel => return self.cancel(cancel_reason).await,
            Ending::Store(task) => {
                self.task = TaskState::Ended;
                return self.lease.write(Entry::Finished(task)).await.map(|()| cleanup);
            }
            Ending::Release => Entry::Released,
            Ending::Withdraw => Entry::Withdrawn,
            Ending::ReportLostCreate => Entry::LostCreateReported,
            Ending::StoreLostCreate => Entry::CreateLost,
        };
        let _ = self.lease.write(last_entry).await;
        Ok(cleanup)
    }

    async fn cancel(&mut self, reason: &str) -> Result<Cleanup> {
        let is_keyed = self.context.is_keyed();
        match self.lease.write(Entry::CancelOwed).await {
            Err(error) if StopReason::of(&error) == StopReason::TakenOver => {
                return Ok(Cleanup::NotNeeded);
            }
            // Without the journal, nothing shows that another process has not taken the key.
            Err(error) if is_keyed => {
                let _ = self.lease.write(Entry::Released).await;
                return Err(error);
            }
            _ => {}
        }
        // If all that failed was a read, a task that has ended is still the key's outcome.
        let has_failed_to_read = self.context.progress().has_failed_to_read;
        self.context.progress().is_key_spent |= is_keyed && !has_failed_to_read;
        let fate = self.send_cancel(reason).await;
        let last_entry = match (&fate, self.owed_cancel) {
            (Ok(Fate::Ended(task)), _) if has_failed_to_read => Entry::Recovered(task),
            (Ok(fate), _) => Entry::Failed(fate.cleanup()),
            (Err(error), OwedCancel::Overdue) if is_refusal(error) => {
                return self
                    .lease
                    .write(Entry::Failed(Cleanup::Failed))
                    .await
                    .map(|()| Cleanup::Failed);
            }
            // The cancel is still owed, and is left for another process.
            (Err(_), OwedCancel::None) => Entry::Released,
            // Nor does this try put off the time at which it is overdue.
            (Err(_), _) => Entry::Withdrawn,
        };
        self.context.progress().is_key_spent |=
            is_keyed && !matches!(last_entry, Entry::Recovered(_));
        let _ = self.lease.write(last_entry).await;
        Ok(fate?.cleanup())
    }

    /// The journal refuses the uuid for good, so no later try could find this task.
    async fn cancel_unstored_task(&mut self, reason: &str) -> Result<Cleanup> {
        let canceled = self.send_cancel(reason).await;
        let last_entry = if canceled.is_ok() { Entry::Withdrawn } else { Entry::CreateLost };
        let _ = self.lease.write(last_entry).await;
        Ok(canceled?.cleanup())
    }

    async fn send_cancel(&mut self, reason: &str) -> Result<Fate> {
        let uuid = self.uuid();
        cancel_and_confirm(&self.client, &self.context, &self.options, &uuid, reason).await
    }
}
