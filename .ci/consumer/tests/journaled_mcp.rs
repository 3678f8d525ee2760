//! A keyed, journaled task with an MCP tool.

use std::process::Command;
use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::mcp::McpServer;
use aist_client::testing::{FakeService, Script};
use aist_client::{RunOptions, TaskRequest, text_input};
use serde_json::json;

#[tokio::test]
async fn a_second_run_with_the_key_gives_the_stored_answer() {
    let script = Script::new()
        .call("list_state", json!({}))
        .reply_with(|task| task.outputs()[0].text().into());
    let service = FakeService::start(script).await;
    let folder = tempfile::tempdir().unwrap();

    // The answer holds the id of the server's process, and each run has its own server.
    let mut answers = Vec::new();
    for _ in 0..2 {
        let journal = Journal::open(folder.path().join("runs.db")).await.unwrap();
        let client = service.client_builder().journal(journal).build().unwrap();
        let server = McpServer::spawn(Command::new(env!("MCP_SERVER"))).await.unwrap();
        let options = RunOptions::new()
            .tools(server.tools().await.unwrap())
            .poll_interval(Duration::from_millis(10))
            .key("ticket-1");
        let task = client.run_task(TaskRequest::new(1, [text_input("State?")]), options).await;
        answers.push(task.unwrap().text());
    }

    assert!(answers[0].contains("pid"), "{answers:?}");
    assert_eq!((&answers[1], service.tasks().len()), (&answers[0], 1));
}
