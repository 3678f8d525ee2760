//! One thin method per task route.

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Client;
use crate::context::RunContext;
use crate::error::{Error, Result};
use crate::http::{Reply, Request, RetryRule};
use crate::task::{Task, TaskRequest, ToolResult, number, php};
use crate::text::{has_rounded_integer, may_have_rounded_integer};

/// The longest tool error that a working client is known to send. The service may refuse a longer one.
const MAX_ERROR_CHARS: usize = 20_000;

/// Where a task is read and answered. A run builds these once, since escaping a URL costs about as
/// much as parsing a reply.
pub(crate) struct TaskRoutes {
    read: Request,
    results: Url,
}

impl Client {
    /// Creates a task, and leaves it to you. [`run_task`](Self::run_task) does the whole cycle.
    ///
    /// ```
    /// use aist_client::{TaskRequest, ToolOutput, ToolResult, text_input};
    /// # use aist_client::testing::{FakeService, Script};
    ///
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// # let service = FakeService::start(Script::new().call("get_time", serde_json::json!({}))).await;
    /// # let client = service.client_builder().build()?;
    /// let uuid = client.create_task(&TaskRequest::new(1, [text_input("Time?")])).await?.uuid;
    ///
    /// // Later, once the task is interrupted:
    /// let calls = client.get_task(&uuid).await?.pending_tool_calls;
    /// let results = calls.iter().map(|call| ToolResult::new(&call.id, ToolOutput::content("12:00")));
    /// client.submit_tool_results(&uuid, results).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection. The
    /// request is repeated only if it surely was not accepted; before you repeat it yourself, ask
    /// [`may_have_created_task`](crate::Error::may_have_created_task).
    pub async fn create_task(&self, request: &TaskRequest) -> Result<Task> {
        self.create(&self.create_request(request)?, &RunContext::default(), read_task).await
    }

    /// Reads a task.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a transient error that outlasted
    /// the [retries](crate::RetryPolicy).
    pub async fn get_task(&self, uuid: impl AsRef<str>) -> Result<Task> {
        self.read(&self.routes_of(uuid.as_ref())?, &RunContext::default()).await
    }

    /// Answers the calls of an interrupted task. Answer all of them at once.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection. The
    /// request is repeated only if it surely was not accepted. After any other failure, read the
    /// task before you send again: it may have moved on to a round with the same call ids.
    pub async fn submit_tool_results(
        &self,
        uuid: impl AsRef<str>,
        results: impl IntoIterator<Item = ToolResult>,
    ) -> Result<()> {
        let results: Vec<_> = results.into_iter().collect();
        self.submit(
            &self.routes_of(uuid.as_ref())?,
            results,
            RetryRule::IfNotAccepted,
            &RunContext::default(),
        )
        .await
    }

    /// Cancels one task, which frees its slot.
    ///
    /// ```
    /// # use aist_client::testing::{FakeService, Script};
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// # let service = FakeService::start(Script::new().think(std::time::Duration::MAX)).await;
    /// # let client = service.client_builder().build()?;
    /// # let request = aist_client::TaskRequest::new(1, [aist_client::text_input("Go.")]);
    /// # let uuid = client.create_task(&request).await?.uuid;
    /// client.cancel_task(&uuid, "the user left").await?;
    /// assert_eq!(client.get_task(&uuid).await?.status, aist_client::TaskStatus::CANCELED);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`get_task`](Self::get_task). The service may refuse to cancel a task that has ended.
    pub async fn cancel_task(&self, uuid: impl AsRef<str>, reason: impl AsRef<str>) -> Result<()> {
        self.cancel(uuid.as_ref(), reason.as_ref(), &RunContext::default()).await
    }

    /// Cancels **every** interrupted task of the account, those of other processes too. Returns
    /// how many, if the service says.
    ///
    /// Runs never call this. It is the cure for an account whose slots are held by tasks with
    /// unknown uuids.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection. The
    /// request is repeated only if it surely was not accepted, since a repeat would also cancel the
    /// tasks that were interrupted in between.
    pub async fn cancel_interrupted_tasks(&self, reason: impl AsRef<str>) -> Result<Option<u64>> {
        let url = self.shared.tasks_url.join(&["cancel-interrupted"])?;
        let request = Request::post(url, RetryRule::IfNotAccepted)
            .json(&json!({ "reason": reason.as_ref() }))?;
        let reply = self.shared.http.fetch(&request, &RunContext::default()).await?.json::<Value>();
        Ok(reply.ok().and_then(|body| number(body.get("canceled")?)))
    }

    pub(crate) fn create_request(&self, request: &TaskRequest) -> Result<Request> {
        // A key that stands twice in the body would leave the choice to the server.
        let own = ["assistant_id", "input", "client_tools", "turns"];
        if let Some(name) = own.into_iter().find(|name| request.extra_fields().contains_key(*name))
        {
            return Err(Error::invalid_input(format!(
                "`{name}` cannot be an extra field; set the request's own `{name}`"
            )));
        }
        Request::post(self.shared.tasks_url.join(&[])?, RetryRule::IfNotAccepted).json(request)
    }

    /// Reads no more of the reply than the uuid, so that a misshapen one still leaves something to cancel.
    pub(crate) async fn create_for_uuid(
        &self,
        request: &Request,
        context: &RunContext,
    ) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(expecting = "a task")]
        struct Created {
            uuid: String,
        }
        self.create(request, context, |reply| Ok(reply.lossy_json::<Created>()?.uuid)).await
    }

    async fn create<T>(
        &self,
        request: &Request,
        context: &RunContext,
        read: fn(&Reply<'_>) -> Result<T>,
    ) -> Result<T> {
        let reply = self.shared.http.fetch(request, context).await;
        reply.and_then(|reply| read(&reply)).map_err(|error| {
            if error.had_no_effect() { error } else { error.after_unclear_create() }
        })
    }

    pub(crate) fn routes_of(&self, uuid: &str) -> Result<TaskRoutes> {
        let task_url = self.shared.tasks_url.below(&[uuid])?;
        Ok(TaskRoutes {
            read: Request::get(task_url.join(&[])?),
            results: task_url.join(&["tool-results"])?,
        })
    }

    pub(crate) async fn submit(
        &self,
        routes: &TaskRoutes,
        mut tool_results: Vec<ToolResult>,
        retry_rule: RetryRule,
        context: &RunContext,
    ) -> Result<()> {
        #[derive(Serialize)]
        struct Body {
            tool_results: Vec<ToolResult>,
        }
        for result in &mut tool_results {
            result.output.cut_error_to(MAX_ERROR_CHARS);
        }
        let request =
            Request::post(routes.results.clone(), retry_rule).json(&Body { tool_results })?;
        self.shared.http.send(&request, context).await
    }

    pub(crate) async fn read(&self, routes: &TaskRoutes, context: &RunContext) -> Result<Task> {
        self.shared.http.fetch_with(&routes.read, context, |reply| read_task(&reply)).await
    }

    pub(crate) async fn cancel(
        &self,
        uuid: &str,
        reason: &str,
        context: &RunContext,
    ) -> Result<()> {
        let url = self.shared.tasks_url.join(&[uuid, "cancel"])?;
        let request = Request::post(url, RetryRule::Always).json(&json!({ "reason": reason }))?;
        self.shared.http.send(&request, context).await
    }
}

#[derive(Deserialize)]
struct UnparsedTask {
    #[serde(deserialize_with = "php::list")]
    pending_tool_calls: Vec<UnparsedCall>,
}

#[derive(Deserialize)]
struct UnparsedCall {
    arguments: Option<Box<RawValue>>,
}

/// Arguments that parsing would change stay text, which the dispatcher refuses with that cause.
fn read_task(reply: &Reply<'_>) -> Result<Task> {
    let mut task: Task = reply.json()?;
    check_output(&task, reply)?;
    if task.pending_tool_calls.iter().any(|call| may_have_rounded_integer(&call.arguments)) {
        // Only this parser can keep a value as text.
        let UnparsedTask { pending_tool_calls } = serde_json::from_str(reply.text()?)
            .map_err(|cause| reply.misshapen("pending_tool_calls", &cause.to_string()))?;
        for (call, unparsed) in task.pending_tool_calls.iter_mut().zip(pending_tool_calls) {
            if let Some(text) = unparsed.arguments.filter(|text| has_rounded_integer(text.get())) {
                call.arguments = text.get().into();
            }
        }
    }
    Ok(task)
}

/// Only a reply is checked. A task that was stored opens whatever its output is.
pub(super) fn check_output(task: &Task, reply: &Reply<'_>) -> Result<()> {
    match &task.turn {
        Some(turn) if !turn.has_readable_output() => {
            Err(reply.misshapen("turn.output", "it is not a list of items"))
        }
        _ => Ok(()),
    }
}
