//! Connects to the URL in its last argument, and calls every tool once.

use aist_client::ToolContext;
use aist_client::mcp::McpServer;
use anyhow::{Context, ensure};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args().next_back().context("usage: test_mcp_client URL")?;
    for tool in McpServer::connect(url).await?.tools().await? {
        let is_sum = tool.definition().name() == "add_numbers";
        let arguments = if is_sum { json!({ "a": 2, "b": 3 }) } else { json!({}) };
        let output = tool.call(arguments, ToolContext::new()).await?;
        ensure!(!output.is_error(), "{output:?}");
    }
    Ok(())
}
