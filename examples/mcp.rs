//! Runs a task with the tools of an MCP server.
//!
//! ```sh
//! cargo run --example mcp -- npx -y @modelcontextprotocol/server-filesystem .
//! ```

mod common;
#[path = "common/model.rs"]
mod model;

use std::env;
use std::process::{Command, ExitCode};
use std::time::Duration;

use aist_client::mcp::McpServer;
use aist_client::testing::Script;
use aist_client::{Event, RunOptions, TaskRequest, ToolDefinition, text_input};
use anyhow::Context;
use serde_json::json;

#[tokio::main]
async fn main() -> ExitCode {
    common::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let mut words = env::args_os().skip(1);
    let mut command = Command::new(words.next().context("usage: mcp COMMAND [ARGUMENT]...")?);
    command.args(words);
    // Long enough for `npx` to download the server.
    let mcp = McpServer::builder().startup_timeout(Duration::from_secs(120)).spawn(command).await?;
    let tools = mcp.tools().await?;
    let names: Vec<_> = tools.iter().map(|tool| tool.definition().name()).collect();
    println!("tools:  {}", names.join(", "));

    let server =
        common::server(model::from_env()?.map_or_else(fake_assistant, Script::from_provider))
            .await?;
    let options =
        RunOptions::new().tools(tools).timeout(Duration::from_secs(120)).on_event(|event| {
            if let Event::ToolFinished { call, outcome, .. } = event {
                println!("call:   {}({}): {}", call.name, call.arguments, outcome.as_str());
            }
        });
    let question = text_input("Call one tool that changes nothing, and tell me what it said.");
    let task = server
        .builder
        .build()?
        .run_task(TaskRequest::new(server.assistant_id, [question]), options)
        .await?;
    println!("answer: {}", task.error_for_status()?.text());
    Ok(())
}

/// It cannot judge a tool, so it calls only one that lists something and needs no arguments.
fn fake_assistant() -> Script {
    let is_harmless = |tool: &&ToolDefinition| {
        let required = tool.input_schema().and_then(|schema| schema["required"].as_array());
        tool.name().starts_with("list") && required.is_none_or(Vec::is_empty)
    };
    Script::new().then(move |task| match task.request.client_tools.iter().find(is_harmless) {
        Some(tool) => Script::new()
            .call(tool.name(), json!({}))
            .reply_with(|task| task.outputs()[0].text().into()),
        None => Script::new().reply(format!("I have {} tools.", task.request.client_tools.len())),
    })
}
