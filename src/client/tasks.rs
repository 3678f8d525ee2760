//! One thin method per task route.

use serde_json::{Value, json};

use super::Client;
use crate::error::Result;
use crate::http::Request;
use crate::task::{Task, TaskRequest, ToolResult, number};

impl Client {
    /// Creates a task, and leaves it to you. [`run_task`](Self::run_task) does the whole cycle.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection.
    pub async fn create_task(&self, request: &TaskRequest) -> Result<Task> {
        request.check_extra_fields()?;
        let request = Request::post(self.0.base_url.join(&["api", "tasks"])?).json(request)?;
        self.0.http.fetch(&request).await?.json()
    }

    /// Reads a task.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection.
    pub async fn get_task(&self, uuid: impl AsRef<str>) -> Result<Task> {
        let request = Request::get(self.0.base_url.join(&["api", "tasks", uuid.as_ref()])?);
        self.0.http.fetch(&request).await?.json()
    }

    /// Answers the calls of an interrupted task. Answer all of them at once.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection.
    pub async fn submit_tool_results(
        &self,
        uuid: impl AsRef<str>,
        results: impl IntoIterator<Item = ToolResult>,
    ) -> Result<()> {
        let results: Vec<_> = results.into_iter().collect();
        let url = self.0.base_url.join(&["api", "tasks", uuid.as_ref(), "tool-results"])?;
        self.0.http.send(&Request::post(url).json(&json!({ "tool_results": results }))?).await
    }

    /// Cancels one task, which frees its slot.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection.
    pub async fn cancel_task(&self, uuid: impl AsRef<str>, reason: impl AsRef<str>) -> Result<()> {
        let url = self.0.base_url.join(&["api", "tasks", uuid.as_ref(), "cancel"])?;
        self.0.http.send(&Request::post(url).json(&json!({ "reason": reason.as_ref() }))?).await
    }

    /// Cancels **every** interrupted task of the account, those of other processes too.
    ///
    /// # Errors
    ///
    /// [`Api`](crate::ErrorKind::Api) if the service refuses, or a failure of the connection.
    pub async fn cancel_interrupted_tasks(&self, reason: impl AsRef<str>) -> Result<Option<u64>> {
        let url = self.0.base_url.join(&["api", "tasks", "cancel-interrupted"])?;
        let request = Request::post(url).json(&json!({ "reason": reason.as_ref() }))?;
        let reply = self.0.http.fetch(&request).await?.json::<Value>();
        Ok(reply.ok().and_then(|body| number(body.get("canceled")?)))
    }
}
