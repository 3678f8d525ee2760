//! Spans cover the run, each request and each call, and hold no arguments, results or token.
//!
//! A binary of its own, since the subscriber is global.

use std::fs;
use std::time::Duration;

use aist_client::testing::{FakeService, Fault, Route, Script};
use aist_client::{HandlerMap, RunOptions, TaskRequest, Tool, text_input};
use serde_json::{Value, json};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::FmtSpan;

#[tokio::test]
async fn spans_say_what_happened_and_nothing_private() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_max_level(LevelFilter::TRACE)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(log.reopen().unwrap())
        .init();
    let script = Script::new()
        .call("lookup", json!({ "q": "private-argument" }))
        .call("pay", json!({ "to": "private-account" }))
        .call("pay", json!({ "to": "private-account" }))
        .call("ghost", json!({}));
    let pay = Tool::new("pay", "Hangs.", None, |_: Value| std::future::pending::<()>());
    let service = FakeService::start(script).await;
    service.inject(Route::GetTask, [Fault::Status(502)]);
    service.inject(Route::CancelTask, [Fault::Status(403)]);
    let options = RunOptions::new()
        .tools(HandlerMap::new().on("lookup", |_: Value| async { "private-result" }))
        .tools([pay.timeout(Duration::from_millis(10))])
        .poll_interval(Duration::from_millis(10));
    let client = service.client_builder().build().unwrap();

    let request = TaskRequest::new(1, [text_input("private-question")]);
    let error = client.run_task(request, options).await.unwrap_err();
    client.wait_for_cleanup().await;

    let log = fs::read_to_string(log.path()).unwrap();
    let run = format!("aist.task.uuid=\"{}\"", error.task_uuid().unwrap());
    let key = format!("idempotency_key=\"{}\"", error.report().calls()[1].idempotency_key);
    for words in [
        &[
            ":execute_tool{",
            "gen_ai.tool.name=\"lookup\"",
            "gen_ai.tool.call.id=\"call-1\"",
            "outcome=\"content\"",
        ][..],
        &[":request{", "GET", "status_code=502"],
        &[":request{", "/tool-results", "status_code=204"],
        &["retrying"],
        &["WARN", "refused to repeat", "tool=\"pay\"", "read_only"],
        &["WARN", "in doubt", "tool=\"pay\"", "call_id=\"call-2\"", &key],
        &["WARN", "may hold a slot"],
    ] {
        let has_all = |line: &str| {
            line.contains("run_task{")
                && line.contains(&run)
                && words.iter().all(|word| line.contains(word))
        };
        assert!(log.lines().any(has_all), "{words:?} is not in:\n{log}");
    }
    assert!(!log.contains("private-") && !log.contains(&service.token()), "{log}");
}
