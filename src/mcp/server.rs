//! A connected server, and the tools that call it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::CallToolRequestParams;
use serde_json::{Map, Value, json};

use super::connection::{Connection, Reply};
use super::content;
use super::listing::ListedTool;
use crate::context::telemetry;
use crate::error::{Error, Result};
use crate::recovery::ignore_panic;
use crate::task::ToolOutput;
use crate::text::{MAX_TOOL_NAME_CHARS, plain_tool_name, prefix};
use crate::tool::{HandlerResult, Tool, ToolContext};

/// The specification asks for a limit. Without one, a silent server would hold a run and its slot for ever.
const CALL_TIMEOUT: Duration = Duration::from_secs(300);

/// A connection to an MCP server. Cheap to clone.
///
/// Needs the feature `mcp`.
///
/// It lasts until [`shutdown`](Self::shutdown), or until its last clone and its last tool are
/// dropped. It works while the runtime that made it does.
#[derive(Clone)]
pub struct McpServer(Arc<Shared>);

struct Shared {
    connection: Connection,
    settings: ToolSettings,
}

/// How a server's tools become this crate's.
#[derive(Clone, Default)]
pub(super) struct ToolSettings {
    pub(super) picked: Option<Vec<String>>,
    pub(super) prefix: String,
    pub(super) trusts_hints: bool,
    pub(super) on_result: Option<OnResult>,
}

type OnResult = Arc<dyn Fn(&Value, &ToolContext) + Send + Sync>;

impl McpServer {
    pub(super) fn new(connection: Connection, settings: ToolSettings) -> Self {
        Self(Arc::new(Shared { connection, settings }))
    }

    /// The server's tools, from all pages of its list.
    ///
    /// A name that a model provider would refuse is mapped to one of at most 64 letters, digits, `_`
    /// and `-`. Guards and events see that name, and the server its own. A tool with no name is left
    /// out, and one with no schema takes any object.
    ///
    /// # Errors
    ///
    /// [`Mcp`](crate::ErrorKind::Mcp) if the list cannot be read, and
    /// [`InvalidTool`](crate::ErrorKind::InvalidTool) if a [picked](super::McpServerBuilder::only)
    /// tool is not on it.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        let Shared { connection, settings } = &*self.0;
        let mut listed = connection.list_tools().await?;
        if let Some(picked) = &settings.picked {
            let offered: Vec<_> = listed.iter().map(|tool| &*tool.name).collect();
            if let Some(missing) = picked.iter().find(|name| !offered.contains(&name.as_str())) {
                let problem = format!("the MCP server has only: {}", offered.join(", "));
                return Err(Error::invalid_tool(missing, problem));
            }
            listed.retain(|tool| picked.contains(&tool.name));
        }
        let names: Vec<_> =
            listed.iter().map(|tool| format!("{}{}", settings.prefix, tool.name)).collect();
        let pairs = listed.into_iter().zip(names_for_the_wire(&names));
        Ok(pairs.map(|(tool, name)| self.tool(name, tool)).collect())
    }

    /// Ends the connection, and waits until a child and all that it started are gone. Calls that
    /// are under way fail, and so do later ones.
    ///
    /// A child's input is closed first. A second later its process group gets SIGTERM, and after one
    /// more SIGKILL. Dropping the server and its tools does the same in the background.
    pub async fn shutdown(&self) {
        self.0.connection.shut_down().await;
    }

    fn tool(&self, name: String, listed: ListedTool) -> Tool {
        let server = self.clone();
        let own_name = listed.name;
        let call = move |arguments: Map<String, Value>, context: ToolContext| {
            let server = server.clone();
            let request = CallToolRequestParams::new(own_name.clone());
            async move { server.call(request.with_arguments(arguments), &context).await }
        };
        let tool = Tool::new(name, listed.description, listed.input_schema, call)
            .on_mcp_server()
            .timeout(CALL_TIMEOUT);
        match self.0.settings.trusts_hints {
            true if listed.has_read_only_hint => tool.read_only(),
            true if listed.has_idempotent_hint => tool.idempotent(),
            _ => tool,
        }
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        context: &ToolContext,
    ) -> HandlerResult<ToolOutput> {
        let Shared { connection, settings } = &*self.0;
        telemetry::record_mcp_call();
        let result = match connection.call(request).await? {
            Reply::Result(result) => json!(result),
            Reply::Error(output) => return Ok(output),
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
            .field("server", &self.0.connection.target.name)
            .finish_non_exhaustive()
    }
}

/// Gives each tool a name that providers accept. A name that is too long, or whose plain form another
/// name shares, ends in a hash of the whole name, which is the same in every process.
fn names_for_the_wire(names: &[String]) -> Vec<String> {
    let plain: Vec<_> = names.iter().map(|name| plain_tool_name(name)).collect();
    let choose = |(name, candidate): (&String, &String)| {
        let is_unique = || plain.iter().filter(|other| *other == candidate).count() == 1;
        if !name.is_empty() && (name == candidate || (name.len() == candidate.len() && is_unique()))
        {
            return candidate.clone();
        }
        let mark = format!("_{:08x}", const_fnv1a_hash::fnv1a_hash_str_32(name));
        prefix(candidate, MAX_TOOL_NAME_CHARS - mark.len()).to_owned() + &mark
    };
    names.iter().zip(&plain).map(choose).collect()
}
