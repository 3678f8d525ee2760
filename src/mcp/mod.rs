//! The tools of MCP servers (feature `mcp`).
//!
//! They are ordinary [`Tool`]s, so validation, guards, timeouts, events and the journal apply to them
//! in both loops.
//!
//! ```no_run
//! use aist_client::RunOptions;
//! use aist_client::mcp::McpServer;
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! let mut command = std::process::Command::new("mcp-server-filesystem");
//! command.arg("/srv/notes");
//! let options = RunOptions::new().tools(McpServer::spawn(command).await?.tools().await?);
//! # Ok(()) }
//! ```

mod builder;
mod child;
mod connection;
mod content;
mod names;

use std::fmt;
use std::process::Command;
use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value, json};

use crate::error::{Error, Result};
use crate::panic::ignore_panic;
use crate::task::ToolOutput;
use crate::tool::{HandlerResult, Tool, ToolContext};
pub use builder::McpServerBuilder;
use connection::Connection;

/// A connection to an MCP server. Cheap to clone.
///
/// It lasts until its last clone and its last tool are dropped, and a child process ends with it. It
/// works while the runtime that made it does.
#[derive(Clone)]
pub struct McpServer(Arc<Shared>);

struct Shared {
    connection: Connection,
    settings: McpServerBuilder,
}

impl McpServer {
    /// Starts a server as a child process, with the default settings.
    ///
    /// # Errors
    ///
    /// As [`McpServerBuilder::spawn`].
    pub async fn spawn(command: Command) -> Result<Self> {
        Self::builder().spawn(command).await
    }

    /// Connects to a server over streamable HTTP, with the default settings.
    ///
    /// # Errors
    ///
    /// As [`McpServerBuilder::connect`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }

    /// Starts a connection with settings of your own.
    pub fn builder() -> McpServerBuilder {
        McpServerBuilder::default()
    }

    /// The server's tools, from all pages of its list.
    ///
    /// A name that a model provider would refuse is mapped to one of at most 64 letters, digits, `_`
    /// and `-`. Guards and events see that name, and the server its own.
    ///
    /// # Errors
    ///
    /// [`Mcp`](crate::ErrorKind::Mcp) if the list cannot be read, and
    /// [`InvalidTool`](crate::ErrorKind::InvalidTool) if a [picked](McpServerBuilder::only) tool is
    /// not on it.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        let Shared { connection, settings } = &*self.0;
        let mut listed = connection.list_tools(settings.startup_timeout).await?;
        if let Some(picked) = &settings.picked {
            let offered: Vec<_> = listed.iter().map(|tool| &*tool.name).collect();
            if let Some(missing) = picked.iter().find(|name| !offered.contains(&name.as_str())) {
                return Err(Error::invalid_tool(
                    missing,
                    format!("the MCP server has only: {}", offered.join(", ")),
                ));
            }
            listed.retain(|tool| picked.iter().any(|name| *name == tool.name));
        }
        let names: Vec<_> =
            listed.iter().map(|tool| format!("{}{}", settings.prefix, tool.name)).collect();
        Ok(listed
            .into_iter()
            .zip(names::for_the_wire(&names))
            .map(|(tool, name)| self.tool(name, tool))
            .collect())
    }

    fn tool(&self, name: String, listed: rmcp::model::Tool) -> Tool {
        let (server, own_name) = (self.clone(), listed.name);
        let call = move |arguments: Map<String, Value>, context: ToolContext| {
            let (server, request) = (server.clone(), CallToolRequestParams::new(own_name.clone()));
            async move { server.call(request.with_arguments(arguments), &context).await }
        };
        let schema = Value::Object(Arc::unwrap_or_clone(listed.input_schema));
        let tool = Tool::new(name, listed.description.unwrap_or_default(), schema, call)
            .tolerating_its_schema();
        let may_repeat = listed.annotations.is_some_and(|hints| {
            hints.read_only_hint == Some(true) || hints.idempotent_hint == Some(true)
        });
        if may_repeat && self.0.settings.trusts_hints { tool.idempotent() } else { tool }
    }

    /// If this is dropped, rmcp tells the server to cancel the call.
    async fn call(
        &self,
        request: CallToolRequestParams,
        context: &ToolContext,
    ) -> HandlerResult<ToolOutput> {
        let Shared { connection, settings } = &*self.0;
        let result = match connection.service.peer().call_tool(request).await {
            Ok(result) => json!(result),
            // This is how many servers refuse arguments, which the model can correct.
            Err(ServiceError::McpError(refusal)) => return Ok(ToolOutput::error(refusal.message)),
            Err(error) => {
                return Err(connection.origin.failed("did not answer a call", error).await.into());
            }
        };
        if let Some(on_result) = &settings.on_result {
            ignore_panic(|| on_result(&result, context));
        }
        Ok(content::as_output(result))
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer")
            .field("server", &self.0.connection.origin.name)
            .finish_non_exhaustive()
    }
}
