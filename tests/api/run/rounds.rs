//! A stale read or a lost submit never runs a handler twice, while a real repeat does run.

use std::iter::repeat;
use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{Cleanup, RunOptions, Tool, ToolCall};
use serde_json::{Value, json};

use crate::support::*;

fn round(n: u32) -> Value {
    interrupt(&json!([{ "id": "lookup:0", "name": "work", "arguments": { "n": n } }]))
}

/// The contents submitted when the task reads as `polls`, and then completes.
async fn submitted(polls: &[Vec<Value>], options: RunOptions) -> Vec<Value> {
    let (server, client) = polled_as(polls.concat().into_iter().chain([task("completed")])).await;
    client.run_task(request(), options.tools([work_tool().0])).await.unwrap();
    let bodies = bodies(&server, "/tool-results").await;
    bodies.iter().map(|body| body["tool_results"][0]["content"].clone()).collect()
}

#[tokio::test]
async fn a_stale_read_runs_and_sends_nothing() {
    let polls =
        [vec![round(1); 4], vec![task("running")], vec![round(1); 3], vec![round(2), round(1)]];
    assert_eq!(submitted(&polls, options()).await, ["run 1", "run 2"]);
}

#[tokio::test]
async fn the_grace_has_a_time_as_well() {
    let patient = options().stale_read_grace(0, HOUR);
    assert_eq!(submitted(&[vec![round(1); 20]], patient).await, ["run 1"]);
}

#[tokio::test]
async fn the_order_of_a_stale_reads_calls_does_not_matter() {
    let [a, b] = ["a", "b"].map(|id| json!({ "id": id, "name": "work" }));
    let polls = [vec![interrupt(&json!([a, b])), interrupt(&json!([b, a]))]];
    assert_eq!(submitted(&polls, options()).await, ["run 1"]);
}

#[tokio::test]
async fn a_reused_id_with_other_arguments_runs_at_once() {
    assert_eq!(submitted(&[vec![round(1), round(2)]], options()).await, ["run 1", "run 2"]);
}

#[tokio::test]
async fn a_repeat_after_another_status_or_round_runs() {
    let after_status = [vec![round(1), task("running")], vec![round(1); 4]];
    assert_eq!(submitted(&after_status, options()).await, ["run 1", "run 2"]);
    let after_round = [vec![round(1), round(2)], vec![round(1); 4]];
    assert_eq!(submitted(&after_round, options()).await, ["run 1", "run 2", "run 3"]);
}

#[tokio::test]
async fn a_repeat_with_nothing_in_between_gets_the_stored_results() {
    assert_eq!(submitted(&[vec![round(1); 5]], options().max_rounds(1)).await, ["run 1", "run 1"]);
}

#[tokio::test]
async fn a_repeat_with_nothing_in_between_runs_if_all_its_calls_only_read() {
    let status = || [ToolCall::new("c", "work", json!({}))];
    let with_effect = || status().into_iter().chain([ToolCall::new("d", "pay", json!({}))]);
    for (script, fault, reads) in [
        (Script::new().calls(status()).calls(status()), Fault::None, 2),
        // The results did not arrive, so this is still the first round.
        (Script::new().calls(status()), Fault::LostRequest, 1),
        (Script::new().calls(with_effect()).calls(with_effect()), Fault::None, 1),
    ] {
        let (service, client) = fake(script).await;
        service.inject(Route::SubmitToolResults, [fault]);
        let (tool, runs) = work_tool();
        let tools = [tool.read_only(), Tool::typed("pay", "", |(): ()| async {})];
        client.run_task(request(), options().tools(tools)).await.unwrap();
        assert_eq!(runs.entries().len(), reads);
        let last_round = service.tasks()[0].rounds.last().unwrap().clone();
        assert_eq!(last_round.results[0].output.text(), format!("run {reads}"));
    }
}

#[tokio::test]
async fn a_stale_read_runs_no_call_that_only_reads() {
    let (_server, client) = polled_as([round(1), round(1), round(1), task("completed")]).await;
    let (tool, runs) = work_tool();
    client.run_task(request(), options().tools([tool.read_only()])).await.unwrap();
    assert_eq!(runs.entries().len(), 1);
}

#[tokio::test]
async fn resends_are_bounded() {
    let (server, client) = polled_as([round(1)]).await;
    let (tool, runs) = work_tool();
    let error = client.run_task(request(), options().tools([tool])).await.unwrap_err();
    assert_kind!(error, ResultsIgnored { sends: 4, .. });
    assert_eq!((runs.entries().len(), bodies(&server, "/tool-results").await.len()), (1, 4));
    assert_eq!(error.cleanup(), Cleanup::Confirmed);
}

#[tokio::test]
async fn an_unclear_submit_is_sent_again_only_if_it_did_not_arrive() {
    let call = |n: u32| [ToolCall::new("lookup:0", "work", json!({ "n": n }))];
    for (fault, submits) in
        [(Fault::LostReply, 2), (Fault::LostRequest, 3), (Fault::Status(502), 3)]
    {
        let (service, client) = fake(Script::new().calls(call(1)).calls(call(2))).await;
        service.inject(Route::SubmitToolResults, [fault]);
        service.inject(Route::GetTask, [Fault::None, Fault::StaleRead, Fault::StaleRead]);
        client.run_task(request(), options().tools([work_tool().0])).await.unwrap();
        let task = service.tasks().remove(0);
        assert_eq!(
            task.outputs().iter().map(|output| output.text()).collect::<Vec<_>>(),
            ["run 1", "run 2"]
        );
        assert_eq!(service.request_count(Route::SubmitToolResults), submits, "{fault:?}");
    }
}

#[tokio::test]
async fn a_stale_working_status_after_a_lost_submit_is_not_progress() {
    let (service, client) = fake(Script::new().think(Duration::ZERO).call("work", json!({}))).await;
    service.inject(Route::SubmitToolResults, [Fault::LostRequest]);
    service.inject(Route::GetTask, [Fault::None, Fault::StaleRead]);
    let (tool, runs) = work_tool();
    client.run_task(request(), options().tools([tool])).await.unwrap();
    assert_eq!(runs.entries().len(), 1);
}

#[tokio::test]
async fn a_submit_that_keeps_failing_ends_the_run() {
    for (status, submits, polls) in [(422, 1, 5), (503, 4, 17), (403, 1, 1)] {
        let (service, client) = fake(one_call()).await;
        service.inject(Route::SubmitToolResults, repeat(Fault::Status(status)));
        let error = client.run_task(request(), options().tools([work_tool().0])).await.unwrap_err();
        assert_eq!((error.status(), error.cleanup()), (Some(status), Cleanup::Confirmed));
        let counts =
            [Route::SubmitToolResults, Route::GetTask].map(|route| service.request_count(route));
        assert_eq!(counts, [submits, polls]);
    }
}

#[tokio::test]
async fn a_refused_submit_does_not_matter_if_the_task_moved_on() {
    let (server, client) = polled_as([round(1), round(1), task("completed")]).await;
    wiremock::Mock::given(wiremock::matchers::path("/api/tasks/t1/tool-results"))
        .respond_with(wiremock::ResponseTemplate::new(409))
        .mount(&server)
        .await;
    let task = client.run_task(request(), options().tools([work_tool().0])).await.unwrap();
    assert_eq!(task.status.as_str(), "completed");
}

#[tokio::test]
async fn an_interrupt_without_calls_gets_the_grace_and_then_an_error() {
    let empty = interrupt(&Value::Null);
    assert_eq!(submitted(&[vec![empty.clone(); 3], vec![round(1)]], options()).await, ["run 1"]);
    let (_server, client) = polled_as([empty]).await;
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_kind!(error, EmptyInterrupt { .. });
    assert_eq!(error.cleanup(), Cleanup::Confirmed);
}
