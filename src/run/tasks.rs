//! `run_task` and `resume_task`.

use std::sync::Arc;

use super::options::RunOptions;
use super::setup::Run;
use crate::client::Client;
use crate::error::Result;
#[cfg(doc)]
use crate::error::{Error, ErrorKind};
use crate::task::{Task, TaskRequest};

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
    /// - From a journal: [`Journal`](ErrorKind::Journal), [`OutcomeUnknown`](ErrorKind::OutcomeUnknown),
    ///   [`CreateLost`](ErrorKind::CreateLost), [`TakenOver`](ErrorKind::TakenOver) and
    ///   [`Abandoned`](ErrorKind::Abandoned).
    ///
    /// [`Error::cleanup`] says what became of the task.
    pub async fn run_task(&self, request: TaskRequest, options: RunOptions) -> Result<Task> {
        let context = options.new_context();
        let options = Arc::new(options);
        let run = Run::new(self, &options, &context, &request.client_tools)?;
        run.create(request, None, &[]).await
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
        Run::new(self, &options, &context, &[])?.resume(uuid.as_ref()).await
    }
}
