//! The tools of MCP servers.

mod calls;
mod certificates;
#[cfg(unix)]
mod environment;
mod error_replies;
mod headers;
mod http_statuses;
mod lost_calls;
mod odd_servers;
#[cfg(unix)]
mod process;
mod raw;
mod reference_servers;
#[cfg(unix)]
mod restarting;

use aist_client::mcp::{McpServer, McpServerBuilder};
use aist_client::{Tool, ToolContext, ToolOutput};
use serde_json::Value;

use crate::support::example::example;

async fn test_server(builder: McpServerBuilder) -> Vec<Tool> {
    let server: McpServer = builder.spawn(example("test_mcp_server").into_std()).await.unwrap();
    server.tools().await.unwrap()
}

fn named<'a>(tools: &'a [Tool], name: &str) -> &'a Tool {
    tools.iter().find(|tool| tool.definition().name() == name).expect(name)
}

async fn call(tools: &[Tool], name: &str, arguments: Value) -> ToolOutput {
    named(tools, name).call(arguments, ToolContext::new()).await.unwrap()
}
