//! How a round's calls are run, and what is made of their results.

use aist_client::testing::Script;
use aist_client::{CancellationToken, HandlerMap, HandlerResult, RunOptions, ToolCall, ToolOutput};
use serde_json::{Value, json};

use crate::support::*;

async fn outputs(names: &[&str], options: RunOptions) -> Vec<ToolOutput> {
    let calls = names
        .iter()
        .enumerate()
        .map(|(n, name)| ToolCall::new(n.to_string(), *name, json!({ "n": n })));
    let (service, client) = fake(Script::new().calls(calls)).await;
    client.run_task(request(), options).await.unwrap();
    service.tasks()[0].outputs().into_iter().cloned().collect()
}

/// Logs `+n` and `-n` around each call. With `first_waits`, call 0 ends only after call 2.
fn stepping(steps: &Log<String>, first_waits: bool) -> HandlerMap {
    let steps = steps.clone();
    HandlerMap::new().on("work", move |args: Value| {
        let steps = steps.clone();
        let n = args["n"].to_string();
        async move {
            steps.push(format!("+{n}"));
            tokio::task::yield_now().await;
            until(|| !first_waits || n != "0" || steps.entries().contains(&"-2".into())).await;
            steps.push(format!("-{n}"));
            n
        }
    })
}

#[tokio::test]
async fn calls_run_one_at_a_time_by_default_or_n_at_once_with_results_in_order() {
    for (options, first_waits, expected) in [
        (options(), false, "+0 -0 +1 -1 +2 -2"),
        (options().max_concurrent_calls(0), false, "+0 -0 +1 -1 +2 -2"),
        (options().max_concurrent_calls(2), true, "+0 +1 -1 +2 -2 -0"),
    ] {
        let steps = Log::new();
        let outputs = outputs(&["work"; 3], options.tools(stepping(&steps, first_waits))).await;
        assert_eq!(steps.entries().join(" "), expected);
        assert_eq!(outputs, ["0", "1", "2"].map(ToolOutput::content));
    }
}

#[tokio::test]
async fn a_tool_that_times_out_gives_a_tool_error_and_the_round_goes_on() {
    let slow = stuck_tool("slow", &CancellationToken::new()).timeout(TICK);
    let outputs = outputs(&["slow", "work"], options().tools([slow]).tools([work_tool().0])).await;
    assert_eq!((outputs[0].reason(), outputs[1].text()), (Some("timeout"), "run 1"));
}

#[tokio::test]
async fn a_long_result_is_cut_between_characters_with_a_marker() {
    let handlers = HandlerMap::new().on("long", |_: Value| async { "я".repeat(100) });
    let marker = "\n[cut: 200 bytes in all]";
    for (limit, expected) in
        [(marker.len() + 5, format!("яя{marker}")), (0, marker.into()), (200, "я".repeat(100))]
    {
        let options = options().tools(handlers.clone()).max_result_bytes(limit);
        assert_eq!(outputs(&["long"], options).await, [ToolOutput::content(expected)]);
    }
}

#[tokio::test]
async fn faults_and_unknown_tools_can_be_reported_to_the_model() {
    let handlers = HandlerMap::new()
        .on("fails", |_: Value| async { HandlerResult::<()>::Err("disk full".into()) })
        .on("panics", |args: Value| async move { assert!(args.is_null(), "oops") });
    let options = options().tools(handlers).report_faults_to_model(true);
    let expected = [
        ("disk full; the call may have had its effect", "handler_failed"),
        ("panicked: oops; the call may have had its effect", "handler_failed"),
        ("there is no tool `ghost`; the tools are: fails, panics", "unknown_tool"),
    ];
    assert_eq!(
        outputs(&["fails", "panics", "ghost"], options).await,
        expected.map(|(text, reason)| ToolOutput::error(text).with_reason(reason))
    );
}

#[tokio::test]
async fn two_handlers_for_one_name_are_refused() {
    let (_service, client) = fake(one_call()).await;
    let map = || HandlerMap::new().on("work", |_: Value| async {});
    for options in [
        options().tools(map()).tools([work_tool().0]),
        options().tools(map().on("work", |(): ()| async {})),
    ] {
        assert_kind!(client.run_task(request(), options).await.unwrap_err(), InvalidTool { .. });
    }
}

#[tokio::test]
async fn the_results_of_a_failed_round_can_be_read_from_the_error() {
    let calls = ["work", "fail"].map(|name| ToolCall::new(name, name, json!({})));
    let (_service, client) = fake(Script::new().call("work", json!({})).calls(calls)).await;
    let fail = aist_client::Tool::typed("fail", "", |(): ()| async {
        aist_client::HandlerResult::<()>::Err("no".into())
    });
    let error =
        client.run_task(request(), options().tools([work_tool().0, fail])).await.unwrap_err();
    assert_eq!(json!(error.unsent_results()), json!([{ "id": "work", "content": "run 2" }]));
}
