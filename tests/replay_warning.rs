//! A call in doubt is logged by its run, and not again by each replay of that run.
//!
//! A binary of its own, since the subscriber is global.

use std::fs;
use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::testing::{FakeService, Script};
use aist_client::{RunOptions, TaskRequest, Tool, ToolOutput, text_input};
use serde_json::json;
use tracing_subscriber::filter::LevelFilter;

#[tokio::test]
async fn a_replay_reports_the_doubt_and_does_not_log_it() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let writer = log.reopen().unwrap();
    tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_writer(writer).init();
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path().join("runs.db").to_str().unwrap()).await.unwrap();
    let service = FakeService::start(Script::new().call("pay", json!({}))).await;
    let client = service.client_builder().journal(journal).build().unwrap();
    let pay = Tool::typed("pay", "", |(): ()| async { ToolOutput::in_doubt("no answer") });
    let options = RunOptions::new().key("k").tools([pay]).poll_interval(Duration::from_millis(10));

    for _ in 0..2 {
        let request = TaskRequest::new(1, [text_input("Pay.")]);
        let task = client.run_task(request, options.clone()).await.unwrap();
        assert_eq!(task.report().calls_in_doubt().count(), 1);
        assert_eq!(fs::read_to_string(log.path()).unwrap().matches("in doubt").count(), 1);
    }
}
