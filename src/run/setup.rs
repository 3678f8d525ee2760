//! The parts of a run that do not change while it lasts.

use std::sync::Arc;

use super::options::RunOptions;
use crate::client::{Client, TaskRoutes};
use crate::context::RunContext;
use crate::error::Result;
use crate::recovery::ignore_panic;
use crate::task::{Task, ToolDefinition};
use crate::tool::Dispatcher;

/// The client, options, tools and context of one run.
pub(super) struct Run<'a> {
    pub(super) client: &'a Client,
    pub(super) options: &'a Arc<RunOptions>,
    pub(super) context: &'a Arc<RunContext>,
    pub(super) tools: Dispatcher<'a>,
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

    /// Reads the task, and shows it to `on_status`.
    pub(super) async fn read(&self, routes: &TaskRoutes) -> Result<Task> {
        let read = self.client.read(routes, self.context).await;
        self.context.progress().has_failed_to_read = read.is_err();
        let task = read?;
        self.context.progress().last_status = Some(task.status.clone());
        if let Some(on_status) = &self.options.on_status {
            ignore_panic(|| on_status(&task));
        }
        Ok(task)
    }
}
