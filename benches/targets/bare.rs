//! The baseline for CPU: the same requests from plain reqwest and serde, with no limit, retry,
//! validation or clean-up.
//!
//! It is written for speed. What does not change is prepared once, and replies are read in place.

use std::sync::Arc;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, USER_AGENT};
use reqwest::{Method, Request, Response, Url, redirect, retry};
use serde::{Deserialize, Serialize};

use crate::workload::{TICK, TOKEN, Weather, forecast, weather_tool};

#[derive(Deserialize)]
struct Task<'a> {
    uuid: &'a str,
    status: &'a str,
    #[serde(default)]
    pending_tool_calls: Vec<Call<'a>>,
    turn: Option<Turn<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    id: &'a str,
    arguments: Weather,
}

#[derive(Deserialize)]
struct Turn<'a> {
    #[serde(borrow)]
    output: Vec<Text<'a>>,
}

#[derive(Deserialize)]
struct Text<'a> {
    text: &'a str,
}

#[derive(Serialize)]
struct Submit<'a> {
    tool_results: Vec<Answer<'a>>,
}

#[derive(Serialize)]
struct Answer<'a> {
    id: &'a str,
    content: String,
}

pub(crate) struct Bare {
    http: reqwest::Client,
    tasks: Url,
    /// The body of a create, up to the question.
    create_prefix: String,
}

impl Bare {
    pub(crate) fn new(url: &str) -> anyhow::Result<Arc<Self>> {
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, format!("Bearer {TOKEN}").parse()?),
            (ACCEPT, HeaderValue::from_static("application/json")),
            (USER_AGENT, HeaderValue::from_static("bare-client/0.1.0")),
        ]);
        let http = reqwest::Client::builder()
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .no_proxy()
            .build()?;
        let tool = serde_json::to_string(weather_tool("get_weather").definition())?;
        let create_prefix = format!(
            r#"{{"assistant_id":1,"client_tools":[{tool}],"input":[{{"type":"text","text":"#
        );
        Ok(Arc::new(Self { http, tasks: Url::parse(url)?.join("api/tasks")?, create_prefix }))
    }

    pub(crate) async fn run(self: Arc<Self>, question: String) -> anyhow::Result<String> {
        let create = [&self.create_prefix, &serde_json::to_string(&question)?, "}]}"].concat();
        let created = self.send(&self.tasks, Some(create.into())).await?.bytes().await?;
        let task_url = below(&self.tasks, serde_json::from_slice::<Task>(&created)?.uuid);
        let submit_url = below(&task_url, "tool-results");
        loop {
            tokio::time::sleep(TICK).await;
            let reply = self.send(&task_url, None).await?.bytes().await?;
            let task: Task = serde_json::from_slice(&reply)?;
            if let Some(turn) = task.turn {
                return Ok(turn.output.iter().map(|item| item.text).collect());
            }
            if task.status == "interrupted" {
                let calls = task.pending_tool_calls.iter();
                let answers =
                    calls.map(|call| Answer { id: call.id, content: forecast(&call.arguments) });
                let submit = serde_json::to_vec(&Submit { tool_results: answers.collect() })?;
                self.send(&submit_url, Some(submit)).await?;
            }
        }
    }

    async fn send(&self, url: &Url, json: Option<Vec<u8>>) -> reqwest::Result<Response> {
        let mut request = Request::new(Method::GET, url.clone());
        if let Some(json) = json {
            *request.method_mut() = Method::POST;
            request
                .headers_mut()
                .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Some(json.into());
        }
        self.http.execute(request).await?.error_for_status()
    }
}

fn below(url: &Url, segment: &str) -> Url {
    let mut url = url.clone();
    url.path_segments_mut().expect("an HTTP URL").push(segment);
    url
}
