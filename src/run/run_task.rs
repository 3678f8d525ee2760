//! `run_task` from top to bottom: check, take a slot, create, poll, answer, submit, end.

use std::sync::Arc;

use tracing::{Instrument, Span};

use super::cleanup::CleanupOnDrop;
use super::driver::{Driver, Polled};
use super::options::RunOptions;
use super::rounds::NextStep;
use super::state::Run;
use crate::client::Client;
use crate::context::{RunContext, telemetry};
use crate::error::{Error, ErrorKind, Result};
use crate::http::Request;
use crate::lease::TaskState;
use crate::task::{Item, Task, TaskRequest};
use crate::tool::{Dispatcher, Flow};

impl Client {
    /// Creates a task, answers its tool calls, and returns it when it has ended.
    ///
    /// Every terminal status is `Ok`; [`Task::error_for_status`] turns `failed` and `canceled` into
    /// errors. A run that ends early or is dropped cancels its task, and no lost request or reply
    /// makes it run a handler or create a task twice.
    ///
    /// `Ok` does not mean that every call worked: see the [calls in doubt](crate::RunReport::calls_in_doubt) of
    /// [`Task::report`].
    ///
    /// ```
    /// use aist_client::{RunOptions, TaskRequest, text_input};
    /// # use aist_client::testing::{FakeService, Script};
    ///
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// # let service = FakeService::start(Script::new().reply("Hello!")).await;
    /// # let client = service.client_builder().build()?;
    /// let request = TaskRequest::new(1, [text_input("Say hello.")]);
    /// let task = client.run_task(request, RunOptions::new()).await?.error_for_status()?;
    /// assert_eq!(task.text(), "Hello!");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - Before any request: [`InvalidTool`](ErrorKind::InvalidTool) and
    ///   [`InvalidInput`](ErrorKind::InvalidInput).
    /// - From your code: [`Handler`](ErrorKind::Handler), [`OnCreated`](ErrorKind::OnCreated) and
    ///   [`MissingToolHandler`](ErrorKind::MissingToolHandler).
    /// - From your limits: [`MaxRounds`](ErrorKind::MaxRounds), [`Timeout`](ErrorKind::Timeout),
    ///   [`Cancelled`](ErrorKind::Cancelled) and [`Detached`](ErrorKind::Detached).
    /// - From the service: a request that was refused, or failed for longer than the
    ///   [retries](crate::RetryPolicy) last.
    /// - From a journal: [`Journal`](ErrorKind::Journal), [`OutcomeUnknown`](ErrorKind::OutcomeUnknown),
    ///   [`CreateLost`](ErrorKind::CreateLost), [`TakenOver`](ErrorKind::TakenOver) and
    ///   [`Abandoned`](ErrorKind::Abandoned).
    ///
    /// [`Error::cleanup`] says what became of the task, and [`Error::report`] what the run did.
    pub async fn run_task(&self, request: TaskRequest, options: RunOptions) -> Result<Task> {
        let context = options.new_context();
        let options = Arc::new(options);
        let tools = Dispatcher::new(&options.shared, &request.client_tools)?;
        let (run, create) = prepare(self, &options, &context, request, None, &[])?;
        run_to_end(run, &tools, Some(create)).await
    }

    /// Drives a task that exists already, as [`run_task`](Self::run_task) does a new one.
    ///
    /// It never waits for a slot, and cancels nothing before it has read the task once. Rounds and
    /// the timeout count from here, and `on_created` is not called. The first interrupt must outlast
    /// the [grace](RunOptions::stale_read_grace) before a handler runs. While another run of this
    /// client drives the task, this one waits.
    ///
    /// **Without a journal, a handler can run again after a crash**: nothing records that the old
    /// process ran it without submitting. With one, the resume goes on from the task's record.
    ///
    /// ```
    /// # use aist_client::testing::{FakeService, Script};
    /// # use aist_client::{RunOptions, TaskRequest, text_input};
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// # let service = FakeService::start(Script::new().reply("Done.")).await;
    /// # let client = service.client_builder().build()?;
    /// # let saved_uuid = client.create_task(&TaskRequest::new(1, [text_input("Go.")])).await?.uuid;
    /// let task = client.resume_task(&saved_uuid, RunOptions::new()).await?;
    /// assert_eq!(task.text(), "Done.");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`run_task`](Self::run_task).
    pub async fn resume_task(&self, uuid: impl AsRef<str>, options: RunOptions) -> Result<Task> {
        let context = options.new_context();
        let options = Arc::new(options);
        let tools = Dispatcher::new(&options.shared, &[])?;
        run_to_end(Run::resuming(uuid.as_ref(), self, &options, &context)?, &tools, None).await
    }
}

/// Checks the request, and returns the run and its create. Nothing is sent yet.
///
/// `instruction` and `earlier_tasks` are for `run_typed`: the input that it adds, and the tasks whose answers
/// did not fit.
pub(super) fn prepare(
    client: &Client,
    options: &Arc<RunOptions>,
    context: &Arc<RunContext>,
    request: TaskRequest,
    instruction: Option<Item>,
    earlier_tasks: &[String],
) -> Result<(Run, Request)> {
    let tools = &options.shared.tools;
    if request.client_tools.is_empty() && tools.has_bare_handlers() {
        tracing::warn!(
            "the model is told of no tool in the `HandlerMap`; define them in the request's `client_tools`"
        );
    }
    let key = options.key.as_deref();
    let lease = client.leases().for_new_task(
        key,
        &request,
        earlier_tasks,
        context,
        options.cleanup_settings(),
    )?;
    let mut request = request.client_tools(tools.definitions());
    request.input.extend(instruction);
    let create = client.create_request(&request)?.on_rate_limit(lease.on_rate_limit());
    Ok((Run::new(lease, client, options, context), create))
}

/// Does the run's work, and attaches its report to whatever comes of it. `create` is `None` for a task that exists.
pub(super) async fn run_to_end(
    run: Run,
    tools: &Dispatcher<'_>,
    create: Option<Request>,
) -> Result<Task> {
    let context = Arc::clone(&run.context);
    context.reporter.attach_to(work_in_slot(run, tools, create).await)
}

/// Takes a slot, works on the task, and cleans up.
async fn work_in_slot(run: Run, tools: &Dispatcher<'_>, create: Option<Request>) -> Result<Task> {
    let context = Arc::clone(&run.context);
    // From here on the task is cleaned up however the run ends, even if this future is dropped.
    let mut cleanup = CleanupOnDrop::new(run)?;
    let run = cleanup.run();

    let grant = match run.lease.acquire().await {
        Ok(grant) => grant,
        Err(error) => return Err(cleanup.fail(error).await),
    };
    if let Some(outcome) = grant.outcome {
        cleanup.leave().await;
        return outcome;
    }
    run.task = grant.task;
    context.set_task_uuid(grant.task_uuid);

    let span = telemetry::run_span(context.origin().key.as_deref());
    let nesting = Arc::clone(run.client.nesting());
    let mut driver = Driver::new(run, tools, grant.rounds);
    let cycle = context.until_stopped(create_and_drive(&mut driver, create, &span));
    let cycle = nesting.holding_slot(context.id, cycle);
    let outcome = cycle.instrument(span.clone()).await.map_err(|error| driver.add_calls_to(error));

    match outcome {
        Ok(Driven::Ended(task)) => {
            telemetry::record_task(&span, &task);
            cleanup.finish(task).await
        }
        Ok(Driven::ResumedElsewhere) => {
            let resumed = Run::resuming(&run.uuid(), &run.client, &run.options, &context);
            cleanup.leave().await;
            Box::pin(work_in_slot(resumed?, tools, None)).await
        }
        Err(error) => {
            telemetry::record_error(&span, &error);
            Err(cleanup.fail(error).instrument(span).await)
        }
    }
}

/// How the work on a task came to its end.
enum Driven {
    Ended(Task),
    /// Another run has resumed the new task first, so this one must wait for that run.
    ResumedElsewhere,
}

/// Creates the task, and then polls, answers and submits until it has ended.
async fn create_and_drive(
    driver: &mut Driver<'_>,
    create: Option<Request>,
    span: &Span,
) -> Result<Driven> {
    let run = &mut *driver.run;
    match (run.task, create) {
        (TaskState::Absent, Some(create)) => {
            run.create_task(create).await?;
            run.announce_created().await?;
            if run.task == TaskState::Absent {
                return Ok(Driven::ResumedElsewhere);
            }
        }
        // An earlier run has sent the create, and a second one could be billed twice.
        (TaskState::Unnamed, _) => return Err(Error::new(ErrorKind::CreateLost {})),
        _ => {}
    }
    let uuid = run.uuid();
    span.record("aist.task.uuid", &uuid);
    let routes = run.client.routes_of(&uuid)?;

    loop {
        let Polled::Task(task) = driver.poll(&routes).await? else { continue };
        match driver.next_step(&task) {
            NextStep::Finish => return Ok(Driven::Ended(task)),
            NextStep::Fail(error) => return driver.detach_if_safe().and(Err(error)),
            NextStep::Wait => continue,
            NextStep::Answer(round) => driver.begin_round(round, task.pending_tool_calls)?,
            NextStep::Continue | NextStep::Send => {}
            NextStep::Resend(cause) => driver.prepare_resend(&cause)?,
        }
        if let Flow::TaskEnded(task) = driver.answer(&routes).await? {
            return Ok(Driven::Ended(*task));
        }
        driver.submit(&routes).await?;
    }
}
