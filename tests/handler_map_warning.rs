//! A `HandlerMap` whose tools the request does not define gets a warning.
//!
//! A binary of its own, since the subscriber is global.

use std::fs;
use std::time::Duration;

use aist_client::testing::{FakeService, Script};
use aist_client::{HandlerMap, RunOptions, TaskRequest, ToolDefinition, text_input};
use serde_json::{Value, json};
use tracing_subscriber::filter::LevelFilter;

#[tokio::test]
async fn only_handlers_with_no_definitions_are_warned_of() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(LevelFilter::WARN)
        .with_writer(log.reopen().unwrap())
        .init();
    let service = FakeService::start(Script::new().call("pay", json!({}))).await;
    let client = service.client_builder().build().unwrap();
    let warnings_after = async |request: TaskRequest| {
        let handlers = HandlerMap::new().on("pay", |_: Value| async { "paid" });
        let options = RunOptions::new().tools(handlers).poll_interval(Duration::from_millis(10));
        client.run_task(request, options).await.unwrap();
        fs::read_to_string(log.path()).unwrap()
    };
    let bare = TaskRequest::new(1, [text_input("Pay.")]);
    let declared = bare.clone().client_tools([ToolDefinition::new("pay", "Pays.", None)]);

    assert_eq!(warnings_after(declared).await, "");
    assert!(warnings_after(bare).await.contains("client_tools"));
}
