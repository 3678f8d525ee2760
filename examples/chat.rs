//! The weather tool on a chat-completions model, whose answer is shown as it arrives.
//!
//! Set `CHAT_BASE_URL`, `CHAT_MODEL` and, if needed, `CHAT_API_KEY`. With none set, a scripted server
//! plays the model.

#[path = "common/exit.rs"]
mod exit;
#[path = "common/model.rs"]
mod model;

use std::io::{self, Write};
use std::process::ExitCode;

use aist_client::Tool;
use aist_client::chat::{self, ChatOptions, Conversation, Message, OpenAiCompatible};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

#[derive(Deserialize, JsonSchema)]
struct Weather {
    city: String,
}

async fn get_weather(args: Weather) -> Value {
    println!("call:   get_weather({})", args.city);
    json!({ "city": args.city, "temperature_c": 21 })
}

#[tokio::main]
async fn main() -> ExitCode {
    exit::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let scripted;
    let provider = if let Some(provider) = model::from_env()? {
        provider
    } else {
        eprintln!("Using a scripted server. For a real one, set {}.", model::VARIABLES.join(", "));
        scripted = scripted_server().await;
        OpenAiCompatible::builder(scripted.uri(), "scripted").build()?
    };

    let options = ChatOptions::new()
        .tools([Tool::typed("get_weather", "Current weather in a city.", get_weather).read_only()])
        .on_text(|text| {
            print!("{text}");
            let _ = io::stdout().flush();
        });
    let mut conversation =
        Conversation::from_iter([Message::user("What's the weather in Moscow?")]);
    let reply = chat::execute(&provider, &mut conversation, options).await?;

    println!();
    if let Some(usage) = reply.usage {
        println!("tokens: {}", usage.total_tokens);
    }
    Ok(())
}

async fn scripted_server() -> MockServer {
    let server = MockServer::builder().start().await;
    Mock::given(path("/chat/completions")).respond_with(play_the_model).mount(&server).await;
    server
}

fn play_the_model(request: &Request) -> ResponseTemplate {
    let body: Value = request.body_json().unwrap_or_default();
    let result = body["messages"][2]["content"].as_str().map(serde_json::from_str::<Value>);
    let message = if let Some(Ok(weather)) = result {
        json!({ "content": format!("It is {} °C in Moscow.", weather["temperature_c"]) })
    } else {
        let function = json!({ "name": "get_weather", "arguments": r#"{"city": "Moscow"}"# });
        json!({ "tool_calls": [{ "id": "c1", "type": "function", "function": function }] })
    };
    ResponseTemplate::new(200).set_body_json(json!({ "choices": [{ "message": message }] }))
}
