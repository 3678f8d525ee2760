//! `run_task`: a slot, a deadline and clean-up, wrapped once around the cycle.

mod cleanup;
mod driver;
mod lease;
mod options;
mod polling;
mod rounds;
mod typed;

use tracing::{Instrument, field};

use crate::client::{Client, Slot, Slots};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::http::{Observer, Request};
use crate::panic::catch_panic;
use crate::stop::{Stop, cancelled, fired};
use crate::task::{Task, TaskRequest};
use crate::tool::Dispatcher;
use driver::Driver;
use lease::Lease;
pub use options::RunOptions;
pub use polling::Polling;
pub use typed::TypedAnswer;

enum Start<'a> {
    Create(Box<Request>),
    Resume(&'a str),
}

impl Client {
    /// Creates a task, answers its tool calls, and returns it when it has ended.
    ///
    /// Every terminal status is `Ok`; [`Task::error_for_status`] turns `failed` and `canceled` into
    /// errors. A run that ends early or is dropped cancels its task, and no lost request or reply
    /// makes it run a handler or create a task twice.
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
    ///
    /// [`Error::cleanup`] says what became of the task.
    pub async fn run_task(&self, mut request: TaskRequest, options: RunOptions) -> Result<Task> {
        let tools = Dispatcher::new(&options.shared, &request.client_tools)?;
        request.client_tools.extend(options.shared.tools.definitions());
        let start = Start::Create(Box::new(self.create_request(&request)?));
        drop(request);
        let slot = self.wait_for_slot(&options).await?;
        self.supervise(start, slot, tools, &options, &options.shared.stop()).await
    }

    /// Drives a task that exists already, as [`run_task`](Self::run_task) does a new one.
    ///
    /// It never waits for a slot, and cancels nothing before it has read the task once. Rounds and
    /// the timeout count from here, and `on_created` is not called.
    ///
    /// **After a crash, a handler can run again**: nothing records that the old process ran it
    /// without submitting. Make side effects idempotent by a key of your business, such as an order
    /// number. The call id will not do, since models reuse ids.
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
        let tools = Dispatcher::new(&options.shared, &[])?;
        let slot = self.slots().map(Slots::seize);
        self.supervise(Start::Resume(uuid.as_ref()), slot, tools, &options, &options.shared.stop())
            .await
    }

    async fn wait_for_slot(&self, options: &RunOptions) -> Result<Option<Slot>> {
        let slot = async {
            Some(self.slots()?.queue(|| options.shared.events.emit(|| Event::Queued {})).await)
        };
        tokio::select! {
            biased;
            () = fired(options.shared.cancellation_token.as_ref()) => Err(cancelled()),
            () = fired(options.detach_token.as_ref()) => Err(detached()),
            slot = slot => Ok(slot),
        }
    }

    async fn supervise(
        &self,
        start: Start<'_>,
        slot: Option<Slot>,
        tools: Dispatcher<'_>,
        options: &RunOptions,
        stop: &Stop,
    ) -> Result<Task> {
        let client = self.observed_by(Observer::new(options.shared.events.clone()));

        let mut lease = Lease::new(&client, slot, options)?;
        if let Start::Resume(uuid) = start {
            lease.adopt(uuid);
        }
        let span = tracing::info_span!("run_task", aist.task.uuid = field::Empty);
        let mut driver = Driver::new(&client, tools, options, stop);
        let cycle = async {
            let uuid = match start {
                Start::Create(request) => create(*request, &mut lease, options).await?,
                Start::Resume(uuid) => uuid.into(),
            };
            span.record("aist.task.uuid", &uuid);
            driver.drive(&uuid, &mut lease).await
        };
        match stop.race(cycle).instrument(span.clone()).await {
            Ok(task) => Ok(task),
            Err(error) => {
                let error = error
                    .with_last_status(driver.last_status)
                    .with_last_failure(client.observer().replace_failure(None));
                Err(lease.end_early(error, options.cleanup_timeout).instrument(span).await)
            }
        }
    }
}

async fn create(request: Request, lease: &mut Lease, options: &RunOptions) -> Result<String> {
    let uuid = lease.create(request).await?;
    options.shared.events.emit(|| Event::Created { uuid: uuid.clone() });
    if let Some(hook) = &options.on_created {
        let saved = catch_panic(async { hook(uuid.clone()).await }).await;
        saved.map_err(|error| Error::new(ErrorKind::OnCreated {}).caused_by(error))?;
    }
    Ok(uuid)
}

fn detached() -> Error {
    Error::new(ErrorKind::Detached {})
}
