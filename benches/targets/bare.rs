//! The baseline for CPU: the same requests from plain reqwest and serde, with no limit, retry,
//! validation or clean-up.

use std::sync::Arc;

use aist_client::ToolDefinition;
use reqwest::RequestBuilder;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, USER_AGENT};
use serde::{Deserialize, Serialize};

use crate::workload::{TICK, TOKEN, Weather, forecast, weather_tool};

#[derive(Serialize)]
struct Create<'a> {
    assistant_id: u64,
    input: [Text; 1],
    client_tools: [&'a ToolDefinition; 1],
}

#[derive(Serialize, Deserialize)]
struct Text {
    r#type: String,
    text: String,
}

#[derive(Deserialize)]
struct Task {
    uuid: String,
    status: String,
    #[serde(default)]
    pending_tool_calls: Vec<Call>,
    turn: Option<Turn>,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    arguments: Weather,
}

#[derive(Deserialize)]
struct Turn {
    output: Vec<Text>,
}

#[derive(Serialize)]
struct Submit {
    tool_results: Vec<Answer>,
}

#[derive(Serialize)]
struct Answer {
    id: String,
    content: String,
}

#[derive(Clone)]
pub(crate) struct Bare {
    http: reqwest::Client,
    url: Arc<str>,
    tool: ToolDefinition,
}

impl Bare {
    pub(crate) fn new(url: &str) -> anyhow::Result<Self> {
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, format!("Bearer {TOKEN}").parse()?),
            (ACCEPT, HeaderValue::from_static("application/json")),
            (USER_AGENT, HeaderValue::from_static("bare-client/0.1.0")),
        ]);
        let http = reqwest::Client::builder().default_headers(headers).build()?;
        Ok(Self { http, url: url.into(), tool: weather_tool("get_weather").definition().clone() })
    }

    pub(crate) async fn run(self, question: String) -> anyhow::Result<String> {
        let input = [Text { r#type: "text".into(), text: question }];
        let create = Create { assistant_id: 1, input, client_tools: [&self.tool] };
        let uuid = read(self.post("/api/tasks", &create)?).await?.uuid;
        loop {
            tokio::time::sleep(TICK).await;
            let task = read(self.http.get(format!("{}/api/tasks/{uuid}", self.url))).await?;
            if let Some(turn) = task.turn {
                return Ok(turn.output.into_iter().map(|item| item.text).collect());
            }
            if task.status == "interrupted" {
                let answer =
                    |call: Call| Answer { content: forecast(&call.arguments), id: call.id };
                let submit = Submit {
                    tool_results: task.pending_tool_calls.into_iter().map(answer).collect(),
                };
                self.post(&format!("/api/tasks/{uuid}/tool-results"), &submit)?
                    .send()
                    .await?
                    .error_for_status()?;
            }
        }
    }

    fn post(&self, path: &str, body: &impl Serialize) -> anyhow::Result<RequestBuilder> {
        let request = self.http.post(format!("{}{path}", self.url));
        Ok(request.header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(body)?))
    }
}

async fn read(request: RequestBuilder) -> anyhow::Result<Task> {
    Ok(serde_json::from_slice(&request.send().await?.error_for_status()?.bytes().await?)?)
}
