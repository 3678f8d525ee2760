//! A run's responsibility for its task, which outlives the run if it is dropped.

use std::mem;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

use super::cleanup::{CleanupJob, cancel_reason};
use super::disposal::TaskState;
use super::{Run, RunOptions};
use crate::client::{Client, DrivenTask, Slot};
use crate::error::{Cleanup, Error, Result};
use crate::http::Request;
use crate::ledger::{Entry, Record};
use crate::run_context::RunContext;
use crate::stop::StopReason;
use crate::task::Task;

/// Starts the clean-up when it is dropped, unless the task has ended.
pub(super) struct OwnedTask {
    client: Client,
    context: Arc<RunContext>,
    options: Arc<RunOptions>,
    held: Holdings,
    /// Taken at the start, because a drop can happen outside any runtime.
    runtime: Handle,
}

/// What a run has, on the service and in its client. It passes to the clean-up.
#[derive(Default)]
pub(super) struct Holdings {
    pub(super) state: TaskState,
    /// A create in flight, which gives the uuid.
    pub(super) create: Option<BoxFuture<'static, Result<String>>>,
    /// Whether the uuid arrived too late for the run to see it.
    pub(super) is_unannounced: bool,
    #[expect(dead_code, reason = "it is held until the clean-up ends")]
    pub(super) slot: Option<Slot>,
    pub(super) driven: Option<DrivenTask>,
    pub(super) record: Option<Arc<dyn Record>>,
}

impl OwnedTask {
    pub(super) fn new(run: &Run<'_>, held: Holdings) -> Result<Self> {
        let runtime = Handle::try_current().map_err(|error| {
            Error::invalid_input("a run must be awaited in a tokio runtime").caused_by(error)
        })?;
        let (context, options) = (Arc::clone(run.context), Arc::clone(run.options));
        Ok(Self { client: run.client.clone(), context, options, held, runtime })
    }

    /// The request goes on if this future is dropped, so that its task can still be canceled.
    pub(super) async fn create(&mut self, request: Request) -> Result<String> {
        /// No more than is needed, so that a misshapen reply still gives something to cancel.
        #[derive(Deserialize)]
        #[serde(expecting = "a task")]
        struct Created {
            uuid: String,
        }
        let (client, context) = (self.client.clone(), Arc::clone(&self.context));
        self.held.state = TaskState::Unnamed;
        self.held.create = Some(Box::pin(async move {
            let Created { uuid } =
                client.create(&request.only_while_the_run_lives(), &context).await?;
            context.progress().task_uuid = Some(uuid.clone());
            Ok(uuid)
        }));
        let uuid = self.held.finish_create().await?.unwrap_or_default();
        self.held.write(Entry::TaskCreated { uuid: &uuid }).await?;
        self.held.is_unannounced = false;
        self.held.driven = self.client.driven_tasks().try_mark(&uuid);
        Ok(uuid)
    }

    pub(super) fn is_unread(&self) -> bool {
        self.held.state == TaskState::Unread
    }

    pub(super) fn note_read(&mut self, outcome: &Result<Task>) {
        match outcome {
            Ok(_) => self.held.state = TaskState::Active,
            Err(error) if self.is_unread() && error.status() == Some(404) => {
                self.held.state = TaskState::Absent;
            }
            Err(_) => {}
        }
    }

    /// Lets go of a task that has ended. If the journal misses this, the next owner reads it again.
    pub(super) async fn finish(mut self, task: &Task) {
        if let Some(record) = mem::take(&mut self.held).record {
            let _ =
                timeout(self.options.cleanup_timeout, record.write(Entry::Finished(task))).await;
        }
    }

    /// Cleans up after `error`, waits for that a while, and adds to the error how it went.
    pub(super) async fn end_early(mut self, error: Error) -> Error {
        if let Some(record) = &self.held.record {
            record.note_failure(&error);
        }
        let (job, progress) = self.start_cleanup(StopReason::of(&error), cancel_reason(&error));
        let _ = timeout(self.options.cleanup_timeout, job).await;
        let cleanup = *progress.borrow();
        match &self.context.progress().task_uuid {
            Some(uuid) => error.about_task(uuid),
            None if cleanup == Cleanup::NotNeeded => error,
            None => error.after_unclear_create(),
        }
        .with_cleanup(cleanup)
    }

    fn start_cleanup(
        &mut self,
        reason: StopReason,
        cancel_reason: &'static str,
    ) -> (JoinHandle<()>, watch::Receiver<Cleanup>) {
        self.context.stop(reason);
        // A create that only waits for its next attempt ends at once, and then there is no task.
        if reason != StopReason::Dropped {
            let _ = self.held.finish_create().now_or_never();
        }
        let (context, options) = (Arc::clone(&self.context), Arc::clone(&self.options));
        let (job, progress) = CleanupJob::new(
            self.client.clone(),
            context,
            options,
            mem::take(&mut self.held),
            reason,
        );
        let work = job.run(cancel_reason).in_current_span();
        (self.client.cleanups().spawn_on(work, &self.runtime), progress)
    }
}

impl Drop for OwnedTask {
    fn drop(&mut self) {
        if self.held.state != TaskState::Absent || self.held.record.is_some() {
            self.start_cleanup(StopReason::Dropped, "the client dropped the run");
        }
    }
}

impl Holdings {
    /// Does nothing without a journal.
    pub(super) fn write(&self, entry: Entry<'_>) -> impl Future<Output = Result<()>> + use<> {
        let commit = self.record.as_ref().map(|record| record.write(entry));
        async {
            match commit {
                Some(commit) => commit.await,
                None => Ok(()),
            }
        }
    }

    pub(super) fn is_keyed(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.is_keyed())
    }

    /// The uuid, if a create was in flight. This can be dropped and called again: the create goes
    /// on where it was.
    pub(super) async fn finish_create(&mut self) -> Result<Option<String>> {
        let Some(create) = &mut self.create else { return Ok(None) };
        let outcome = create.await;
        (self.create, self.is_unannounced) = (None, outcome.is_ok());
        self.state = match &outcome {
            Ok(_) => TaskState::Active,
            Err(error) if error.may_have_created_task() => TaskState::Unnamed,
            Err(_) => TaskState::Absent,
        };
        outcome.map(Some)
    }
}
