//! The manual's axum route, over HTTP.

use std::time::Duration;

use aist_client::testing::{FakeService, Script};
use aist_client::{RunOptions, TaskStatus, Tool, ToolCall};
use serde_json::{Value, json};
use tokio::net::TcpListener;

async fn ask(script: Script) -> (FakeService, reqwest::Response) {
    let clock = Tool::typed("get_time", "The current time.", |(): ()| async { "12:00" });
    ask_with(script, clock.read_only()).await
}

async fn ask_with(script: Script, tool: Tool) -> (FakeService, reqwest::Response) {
    let aist = FakeService::start(script).await;
    let options = RunOptions::new().tools([tool]).poll_interval(Duration::from_millis(10));
    let router = shop::browser::router(aist.client_builder().build().unwrap(), options);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/ask", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    (aist, reqwest::Client::new().post(url).body("Time?").send().await.unwrap())
}

#[tokio::test]
async fn the_events_arrive_and_then_the_answer() {
    let (_aist, reply) = ask(Script::new().call("get_time", json!({})).reply("Noon.")).await;
    let stream = reply.text().await.unwrap();
    let (events, answer) = stream.split_once("event: answer\n").unwrap();
    let types: Vec<_> = events
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| serde_json::from_str::<Value>(data).unwrap()["type"].take())
        .collect();
    assert_eq!(types, ["created", "tool_started", "tool_finished", "results_sent"]);
    assert_eq!(answer, "data: \"Noon.\"\n\n");
}

#[tokio::test]
async fn a_browser_that_leaves_cancels_its_task() {
    let (aist, mut reply) = ask(Script::new().think(Duration::MAX)).await;
    reply.chunk().await.unwrap();
    drop(reply);
    aist.wait_for_status(0, TaskStatus::CANCELED).await.unwrap();
}

#[tokio::test]
async fn a_browser_that_leaves_during_a_refund_lets_it_finish_and_starts_no_other() {
    let (steps, mut log) = tokio::sync::mpsc::unbounded_channel();
    let refund = Tool::typed("refund", "", move |(): ()| {
        let steps = steps.clone();
        async move {
            steps.send("started").unwrap();
            // Long enough for the server to notice the closed connection.
            tokio::time::sleep(Duration::from_secs(2)).await;
            steps.send("finished").unwrap();
        }
    });
    let round = ["a", "b"].map(|id| ToolCall::new(id, "refund", json!({})));
    let script = Script::new().calls(round).call("refund", json!({}));
    let (aist, reply) = ask_with(script, refund).await;
    assert_eq!(log.recv().await, Some("started"));
    drop(reply);

    aist.wait_for_status(0, TaskStatus::CANCELED).await.unwrap();
    assert_eq!((log.try_recv(), log.is_empty()), (Ok("finished"), true));
}
