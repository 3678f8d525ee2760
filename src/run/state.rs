//! What a run is responsible for: its lease and its task. This outlives a run that is dropped, and is the
//! one place that carries out an early end.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::ending::{Ending, decide};
use super::options::RunOptions;
use crate::client::Client;
use crate::context::{Event, RunContext, StopReason};
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::http::Request;
use crate::lease::{CancelOutcome, Lease, TaskState};
use crate::recovery::catch_panic;
use crate::task::TaskStatus;

/// A run's lease, and what it knows of its task.
pub(super) struct Run {
    pub(super) client: Client,
    pub(super) options: Arc<RunOptions>,
    pub(super) context: Arc<RunContext>,
    pub(super) lease: Box<dyn Lease>,
    pub(super) task: TaskState,
    /// A create in flight, which returns the uuid.
    pub(super) create: Option<BoxFuture<'static, Result<String>>>,
    /// Whether a create has returned a uuid that the lease has not taken yet.
    is_uuid_unrecorded: bool,
    pub(super) has_failed_to_read: bool,
}

impl Run {
    pub(super) fn new(
        lease: Box<dyn Lease>,
        client: &Client,
        options: &Arc<RunOptions>,
        context: &Arc<RunContext>,
    ) -> Self {
        Self {
            client: client.clone(),
            options: Arc::clone(options),
            context: Arc::clone(context),
            lease,
            task: TaskState::Absent,
            create: None,
            is_uuid_unrecorded: false,
            has_failed_to_read: false,
        }
    }

    pub(super) fn resuming(
        uuid: &str,
        client: &Client,
        options: &Arc<RunOptions>,
        context: &Arc<RunContext>,
    ) -> Result<Self> {
        context.set_task_uuid(Some(uuid.into()));
        let lease = client.leases().for_resume(uuid, context, options.cleanup_settings())?;
        Ok(Self { task: TaskState::Unread, ..Self::new(lease, client, options, context) })
    }

    /// Empty until the task has one.
    pub(super) fn uuid(&self) -> String {
        self.context.task_uuid().unwrap_or_default()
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
        self.record_uuid().await
    }

    /// Awaits a create that is in flight. This can be dropped and called again: the create goes on
    /// where it was.
    pub(super) async fn finish_create(&mut self) -> Result<()> {
        let Some(create) = &mut self.create else { return Ok(()) };
        let outcome = create.await;
        self.create = None;
        self.is_uuid_unrecorded = outcome.is_ok();
        self.task = match &outcome {
            Ok(_) => TaskState::Active,
            Err(error) if error.may_have_created_task() => TaskState::Unnamed,
            Err(_) => TaskState::Absent,
        };
        outcome.map(|uuid| self.context.set_task_uuid(Some(uuid)))
    }

    /// The task counts as absent afterwards if another run has resumed it first.
    async fn record_uuid(&mut self) -> Result<()> {
        let uuid = self.uuid();
        if !self.lease.record_task(&uuid).await? {
            self.task = TaskState::Absent;
        }
        self.is_uuid_unrecorded = false;
        Ok(())
    }

    /// Tells the listener and the `on_created` hook of the new task.
    pub(super) fn announce_created(&self) -> impl Future<Output = Result<()>> + use<> {
        let uuid = self.uuid();
        self.context.emit(|origin| Event::Created { origin, uuid: uuid.clone() });
        let hook = self.options.on_created.clone();
        async {
            let Some(hook) = hook else { return Ok(()) };
            let saved = catch_panic(async { hook(uuid).await }).await;
            saved.map_err(|error| Error::new(ErrorKind::OnCreated {}).caused_by(error))
        }
    }

    /// How the run ends after it has stopped for `reason`.
    pub(super) fn ending(&self, reason: StopReason) -> Ending {
        let is_wanted = reason == StopReason::Detached || self.options.keep_task_on_error;
        decide(reason, self.task, self.lease.keeps_task(reason, is_wanted))
    }

    /// Ends a run that has stopped early, and returns what became of its task.
    pub(super) async fn end(
        &mut self,
        mut reason: StopReason,
        cancel_reason: &str,
    ) -> Result<Cleanup> {
        let is_unannounced = self.is_uuid_unrecorded;
        if is_unannounced
            && let Err(error) = self.record_uuid().await
            && StopReason::of(&error) == StopReason::TakenOver
        {
            reason = StopReason::TakenOver;
        }
        let Ending::Release(how, cleanup) = self.ending(reason) else {
            return self.cancel(cancel_reason).await;
        };
        if is_unannounced && cleanup == Cleanup::Kept {
            // The hook is where the application saves the uuid of a task that it may resume.
            let _ = self.announce_created().await;
        }
        self.lease.release(how).await;
        Ok(cleanup)
    }

    /// Asks the lease, cancels the task, and tells the lease.
    async fn cancel(&mut self, reason: &str) -> Result<Cleanup> {
        if !self.lease.begin_cancel(self.has_failed_to_read).await? {
            return Ok(Cleanup::NotNeeded);
        }
        let uuid = self.uuid();
        let outcome = self
            .client
            .cancel_and_confirm(&uuid, reason, &self.context, self.options.cleanup_settings())
            .await;
        let has_held = self.lease.end_cancel(outcome.as_ref().ok()).await;
        let outcome = outcome?;
        let cleanup = outcome.cleanup();
        // The task has completed since the last poll, so its answer was paid for.
        if let CancelOutcome::Ended(task) = outcome
            && task.status == TaskStatus::COMPLETED
        {
            self.context.reporter.keep_completed(if has_held { *task } else { task.into_replay() });
        }
        Ok(cleanup)
    }
}
