//! The whole cycle: a question, a tool call, and the answer.
//!
//! With `CHAT_BASE_URL`, `CHAT_MODEL` and `CHAT_API_KEY` set, that model plays the assistant.

mod common;
#[path = "common/model.rs"]
mod model;

use std::process::ExitCode;
use std::time::Duration;

use aist_client::testing::Script;
use aist_client::{RunOptions, TaskRequest, Tool, text_input};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
struct Weather {
    /// The city's name, in English.
    city: String,
}

async fn get_weather(args: Weather) -> Value {
    println!("call:   get_weather({})", args.city);
    json!({ "city": args.city, "temperature_c": 21 })
}

#[tokio::main]
async fn main() -> ExitCode {
    common::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let assistant = model::from_env()?.map_or_else(fake_assistant, Script::from_provider);
    let server = common::server(assistant).await?;
    let client = server.builder.build()?;

    let request =
        TaskRequest::new(server.assistant_id, [text_input("What's the weather in Moscow?")]);
    let options = RunOptions::new()
        .tools([Tool::typed("get_weather", "Current weather in a city.", get_weather).read_only()])
        .timeout(Duration::from_secs(120))
        .on_status(|task| println!("status: {}", task.status));

    let task = client.run_task(request, options).await?.error_for_status()?;
    for call in task.report().calls() {
        println!("report: {} {} ended with {}", call.tool, call.arguments, call.outcome.as_str());
    }
    println!("answer: {}", task.text());
    Ok(())
}

fn fake_assistant() -> Script {
    Script::new()
        .think(Duration::from_secs(2))
        .call("get_weather", json!({ "city": "Moscow" }))
        .reply_with(|task| {
            let weather: Value = task.outputs()[0].text().parse().unwrap_or_default();
            format!("It is {} °C in Moscow.", weather["temperature_c"])
        })
}
