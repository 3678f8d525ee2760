//! Definitions in the request, and handlers by name, as with the TypeScript SDK's map form.

mod common;

use std::process::ExitCode;

use aist_client::testing::Script;
use aist_client::{
    HandlerMap, RunOptions, TaskRequest, ToolCall, ToolDefinition, ToolOutput, text_input,
};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Order {
    number: u32,
}

async fn order_status(order: Order) -> ToolOutput {
    match order.number {
        1042 => ToolOutput::content("shipped"),
        other => ToolOutput::error(format!("there is no order {other}")).with_reason("not_found"),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let server = common::server(fake_assistant()).await?;
    let client = server.builder.build()?;

    let schema = json!({
        "type": "object",
        "properties": { "number": { "type": "integer" } },
        "required": ["number"],
    });
    let request =
        TaskRequest::new(server.assistant_id, [text_input("Where are orders 1042 and 7?")])
            .client_tools([ToolDefinition::new("order_status", "Where an order is.", schema)]);
    let options = RunOptions::new()
        .tools(HandlerMap::new().on("order_status", order_status))
        .on_missing_tool(|call: ToolCall| async move {
            ToolOutput::error(format!("there is no tool {}", call.name))
        });

    println!("{}", client.run_task(request, options).await?.error_for_status()?.text());
    Ok(())
}

fn fake_assistant() -> Script {
    Script::new()
        .calls([
            ToolCall::new("a", "order_status", json!({ "number": 1042 })),
            ToolCall::new("b", "order_status", json!({ "number": 7 })),
            ToolCall::new("c", "call_courier", json!({})),
        ])
        .reply_with(|task| {
            let texts: Vec<_> = task.outputs().into_iter().map(ToolOutput::text).collect();
            format!("The tools said: {}.", texts.join("; "))
        })
}
