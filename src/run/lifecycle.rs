//! The life of one task in a run: a slot, the deadline and the clean-up, wrapped once around the
//! cycle.

use std::sync::Arc;

use tracing::Instrument;

use super::RunOptions;
use super::disposal::TaskState;
use super::driver::Driver;
use super::owned_task::{Holdings, OwnedTask};
use crate::client::{Client, Slots, TaskRoutes};
use crate::error::{Cleanup, Error, Result};
use crate::event::Event;
use crate::http::Request;
use crate::ledger::Ledger;
use crate::panic::ignore_panic;
use crate::run_context::RunContext;
use crate::task::{Item, Task, TaskRequest, ToolDefinition};
use crate::telemetry;
use crate::tool::Dispatcher;

/// The parts of a run that do not change while it lasts.
pub(super) struct Run<'a> {
    pub(super) client: &'a Client,
    pub(super) options: &'a Arc<RunOptions>,
    pub(super) context: &'a Arc<RunContext>,
    pub(super) tools: Dispatcher<'a>,
}

pub(super) enum Start<'a> {
    Create(Box<Request>),
    /// A task whose earlier rounds may not be known.
    Resume(&'a str),
    /// A task whose rounds are all in the ledger.
    #[cfg_attr(
        not(any(feature = "sqlite", feature = "postgres")),
        expect(dead_code, reason = "only a journal has one")
    )]
    TakeOver(&'a str),
}

/// What a run asks for.
pub(super) struct Question {
    pub(super) request: TaskRequest,
    /// Input that the crate adds. A key does not depend on it.
    pub(super) instruction: Option<Item>,
    /// How many tasks the run has had before this one.
    #[cfg_attr(
        not(any(feature = "sqlite", feature = "postgres")),
        expect(dead_code, reason = "only a journal counts them")
    )]
    pub(super) turn: u32,
}

impl<'a> Run<'a> {
    /// `in_request` are the definitions that the request itself has.
    pub(super) fn new(
        client: &'a Client,
        options: &'a Arc<RunOptions>,
        context: &'a Arc<RunContext>,
        in_request: &[ToolDefinition],
    ) -> Result<Self> {
        Ok(Self { client, options, context, tools: Dispatcher::new(&options.shared, in_request)? })
    }

    pub(super) async fn create(&self, question: Question) -> Result<Task> {
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        if let Some(gate) = self.client.gate() {
            return Box::pin(self.create_through(gate, question)).await;
        }
        if self.options.key.is_some() {
            return Err(Error::invalid_input(
                "a key needs a journal; turn on the feature `sqlite` or `postgres`, and give the client one",
            ));
        }
        let start = self.start_for(question)?;
        let slot = async {
            Some(
                self.client
                    .slots()?
                    .queue(|| self.context.emit(|origin| Event::Queued { origin }))
                    .await,
            )
        };
        let slot = self.context.while_queued(slot).await?;
        self.supervise(start, Holdings { slot, ..Holdings::default() }, Ledger::default()).await
    }

    pub(super) async fn resume(&self, uuid: &str) -> Result<Task> {
        self.context.progress().task_uuid = Some(uuid.into());
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        if let Some(gate) = self.client.gate() {
            return Box::pin(self.resume_through(gate, uuid)).await;
        }
        let driven = self.wait(async { Ok(self.client.driven_tasks().mark(uuid).await) }).await;
        let driven =
            Some(driven.map_err(|error| error.about_task(uuid).with_cleanup(Cleanup::Kept))?);
        let slot = self.client.slots().map(Slots::seize);
        let held = Holdings { state: TaskState::Unread, slot, driven, ..Holdings::default() };
        self.supervise(Start::Resume(uuid), held, Ledger::default()).await
    }

    pub(super) fn start_for(&self, question: Question) -> Result<Start<'static>> {
        let mut request = question.request.client_tools(self.options.shared.tools.definitions());
        request.input.extend(question.instruction);
        Ok(Start::Create(Box::new(self.client.create_request(&request)?)))
    }

    /// Waits for another run. The timeout and both tokens end the wait.
    pub(super) async fn wait<T>(&self, wait: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.context.detached() => Err(error),
            outcome = self.context.until_stopped(wait) => outcome,
        }
    }

    pub(super) async fn supervise(
        &self,
        start: Start<'_>,
        held: Holdings,
        ledger: Ledger,
    ) -> Result<Task> {
        let mut driver = Driver::new(self, &start, ledger, held.record.clone());
        let mut owned = OwnedTask::new(self, held)?;
        let span = telemetry::run_span();
        let cycle = async {
            let uuid = match start {
                Start::Create(request) => {
                    let uuid = owned.create(*request).await?;
                    self.options.announce_created(self.context, &uuid).await?;
                    uuid
                }
                Start::Resume(uuid) | Start::TakeOver(uuid) => uuid.into(),
            };
            span.record("aist.task.uuid", &uuid);
            driver.drive(&uuid, &mut owned).await
        };
        match self.context.until_stopped(cycle).instrument(span.clone()).await {
            Ok(task) => {
                telemetry::record_task(&span, &task);
                owned.finish(&task).await;
                Ok(task)
            }
            Err(error) => {
                telemetry::record_error(&span, &error);
                let error = error.with_unsent_results(driver.unsent_results());
                Err(owned.end_early(error).instrument(span).await)
            }
        }
    }

    /// Reads the task, and shows it to `on_status`.
    pub(super) async fn read(&self, routes: &TaskRoutes) -> Result<Task> {
        let task = self.client.read(routes, self.context).await?;
        self.context.progress().last_status = Some(task.status.clone());
        if let Some(on_status) = &self.options.on_status {
            ignore_panic(|| on_status(&task));
        }
        Ok(task)
    }
}
