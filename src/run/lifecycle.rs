//! The life of one task in a run: the lease, the deadline and the ending, wrapped once around the
//! cycle.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::time::timeout;
use tracing::{Instrument, Span};

use super::driver::Driver;
use super::guard::RunGuard;
use super::owned_run::OwnedRun;
use super::reclaim::reclaim_all;
use super::setup::Run;
use super::start::{Start, start};
use crate::context::{Event, telemetry};
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::http::Request;
use crate::lease::{KnownTask, NewTask, Subject, TaskState};
use crate::task::{Item, Task, TaskRequest, TaskStatus};
use crate::tool::LedgerRound;

/// What every caller of a key gets after `cancel_run`, however its own run ended.
const REVOKED: ErrorKind = ErrorKind::Cancelled { by_key: true };

impl Run<'_> {
    /// Runs a new task, or the one that its key has. `instruction` is input that the crate adds,
    /// which does not count when a key's requests are compared.
    pub(super) async fn create(
        &self,
        request: TaskRequest,
        instruction: Option<Item>,
        earlier_tasks: &[String],
    ) -> Result<Task> {
        if request.client_tools.is_empty() && self.options.shared.tools.has_bare_handlers() {
            tracing::warn!(
                "the model is told of no tool in the `HandlerMap`; define them in the request's `client_tools`"
            );
        }
        let mut request = request.client_tools(self.options.shared.tools.definitions());
        let own_items = request.input.len();
        request.input.extend(instruction);
        let client = self.client.clone();
        let options = Arc::clone(self.options);
        // The account may be full of abandoned tasks, which only a reclaim would ever end.
        let create = self.client.create_request(&request)?.on_rate_limit(move || {
            reclaim_all(client.clone(), Arc::clone(&options)).map(drop).boxed()
        });
        request.input.truncate(own_items);
        let key = self.options.key.as_deref();
        self.context.progress().key = key.map(Into::into);
        let subject = Subject::NewTask(NewTask { key, request: &request, earlier_tasks });
        let owned = OwnedRun::new(self.client, self.context, self.options, subject)?;
        drop(request);
        self.live(owned, Some(create)).await
    }

    pub(super) async fn resume(&self, uuid: &str) -> Result<Task> {
        self.context.progress().task_uuid = Some(uuid.into());
        let owned = OwnedRun::new(self.client, self.context, self.options, Subject::Task(uuid))?;
        self.live(owned, None).await
    }

    async fn live(&self, owned: OwnedRun, create: Option<Request>) -> Result<Task> {
        let mut guard = RunGuard::new()?;
        let owned = guard.hold(owned);
        let rounds = match start(owned).await {
            Ok(Start::Owner(grant)) => grant.rounds,
            Ok(Start::Stored(outcome)) => {
                guard.leave().await;
                let uuid = outcome.as_ref().map_or_else(Error::task_uuid, |task| Some(&task.uuid));
                self.context.progress().task_uuid = uuid.map(Into::into);
                self.context.emit(|origin| Event::Replayed { origin });
                return outcome.map(Task::into_replay);
            }
            Err(error) => {
                let earlier_task = owned.lease.look_up_task();
                let error = guard.fail(error).await;
                return Err(self.name_earlier_task(error, earlier_task).await);
            }
        };
        let span = telemetry::run_span(self.context.progress().key.as_deref());
        match self.work(owned, rounds, create, &span).instrument(span.clone()).await {
            Ok(Some(task)) => {
                telemetry::record_task(&span, &task);
                let was_canceled = task.status == TaskStatus::CANCELED;
                let cleanup = if was_canceled { Cleanup::Confirmed } else { Cleanup::NotNeeded };
                let uuid = task.uuid.clone();
                let outcome = guard.finish(task).await;
                if !self.context.is_revoked() {
                    return outcome;
                }
                Err(Error::new(REVOKED)
                    .about_task(&uuid)
                    .with_cleanup(cleanup)
                    .with_key_spent(true))
            }
            Ok(None) => {
                let uuid = owned.uuid();
                guard.leave().await;
                Box::pin(self.resume(&uuid)).await
            }
            Err(error) => {
                telemetry::record_error(&span, &error);
                let error = guard.fail(error).instrument(span).await;
                Err(if self.context.is_revoked() { error.superseded_by(REVOKED) } else { error })
            }
        }
    }

    /// Gives `None` if another run resumed the new task before this one could store its uuid.
    async fn work(
        &self,
        owned: &mut OwnedRun,
        rounds: Vec<LedgerRound>,
        create: Option<Request>,
        span: &Span,
    ) -> Result<Option<Task>> {
        if owned.task == TaskState::Unnamed {
            return Err(Error::new(ErrorKind::CreateLost {}));
        }
        let mut driver = Driver::new(self, owned.task, rounds);
        let cycle = async {
            if let Some(request) = create.filter(|_| owned.task == TaskState::Absent) {
                owned.create_task(request).await?;
                self.options.announce_created(self.context, &owned.uuid()).await?;
                if owned.task == TaskState::Absent {
                    return Ok(None);
                }
            }
            let uuid = owned.uuid();
            span.record("aist.task.uuid", &uuid);
            driver.drive(&uuid, owned).await.map(Some)
        };
        let outcome = self.context.until_stopped(cycle).await;
        outcome.map_err(|error| driver.add_calls_to(error))
    }

    /// A caller that was stopped before it became the owner must still hear of its key's task.
    async fn name_earlier_task(
        &self,
        error: Error,
        earlier_task: impl Future<Output = Option<KnownTask>>,
    ) -> Error {
        if !error.is_stop() {
            return error;
        }
        match timeout(self.options.cleanup_timeout, earlier_task).await {
            Ok(Some(KnownTask { uuid: Some(uuid), cleanup })) => {
                error.about_task(&uuid).with_cleanup(cleanup).of_keyed_run(true)
            }
            Ok(Some(_)) => error.after_unclear_create(),
            Ok(None) | Err(_) => error,
        }
    }
}
