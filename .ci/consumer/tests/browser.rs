//! The manual's axum route, over HTTP.

use std::time::Duration;

use aist_client::testing::{FakeService, Script};
use aist_client::{Cleanup, ErrorKind, Result, RunOptions, Task, Tool, ToolOutcome};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const HOUR: Duration = Duration::from_secs(3600);

struct Asked {
    _aist: FakeService,
    reply: reqwest::Response,
    outcomes: UnboundedReceiver<Result<Task>>,
}

/// The model calls the tool `work`, and then answers.
async fn ask(tool: Tool, limit: Duration) -> Asked {
    let aist = FakeService::start(Script::new().call("work", json!({})).reply("Noon.")).await;
    let options = RunOptions::new().tools([tool]).poll_interval(Duration::from_millis(10));
    let (hook, outcomes) = unbounded_channel();
    let client = aist.client_builder().build().unwrap();
    let router = shop::browser::router(client, options, limit, move |end| drop(hook.send(end)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/ask", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    let reply = reqwest::Client::new().post(url).body("Time?").send().await.unwrap();
    Asked { _aist: aist, reply, outcomes }
}

fn work_that_takes(time: Duration) -> Tool {
    Tool::typed("work", "", move |(): ()| tokio::time::sleep(time))
}

#[tokio::test]
async fn the_events_arrive_and_then_the_answer() {
    let mut asked = ask(work_that_takes(Duration::ZERO), HOUR).await;
    let stream = asked.reply.text().await.unwrap();
    let (events, answer) = stream.split_once("event: answer\n").unwrap();
    let types: Vec<_> = events
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| serde_json::from_str::<Value>(data).unwrap()["type"].take())
        .collect();
    assert_eq!(types, ["created", "tool_started", "tool_finished", "results_sent"]);
    assert_eq!(answer, "data: \"Noon.\"\n\n");
    assert_eq!(asked.outcomes.recv().await.unwrap().unwrap().text(), "Noon.");
}

#[tokio::test]
async fn the_run_goes_on_without_the_browser_and_its_report_reaches_the_hook() {
    // Long enough for the server to notice the closed connection.
    let mut asked = ask(work_that_takes(Duration::from_secs(2)), HOUR).await;
    drop(asked.reply);
    let task = asked.outcomes.recv().await.unwrap().unwrap();
    assert_eq!(task.report().calls()[0].outcome, ToolOutcome::Content);
    assert_eq!(task.report().turns().len(), 1);
}

#[tokio::test]
async fn a_handler_that_hangs_frees_its_slot_at_the_limit_and_is_reported_in_doubt() {
    let mut asked = ask(work_that_takes(HOUR), Duration::from_secs(5)).await;
    drop(asked.reply);
    let error = asked.outcomes.recv().await.unwrap().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Timeout { .. }), "{error:?}");
    assert_eq!((error.cleanup(), error.report().calls_in_doubt().count()), (Cleanup::Confirmed, 1));
}
