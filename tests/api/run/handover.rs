//! Detaching and resuming repeat nothing, even on a service whose reads are stale.

use std::future::pending;
use std::iter::repeat;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, Event, ToolCall, ToolOutput, Verdict};
use serde_json::json;

use crate::support::*;

/// Two rounds whose calls have the same id.
fn reused_id() -> Script {
    let call = |n: u32| [ToolCall::new("c", "work", json!({ "n": n }))];
    Script::new().calls(call(1)).calls(call(2))
}

/// Options that detach as the first results are sent.
fn detaching_after_one_round() -> aist_client::RunOptions {
    let deploy = CancellationToken::new();
    options().detach_token(deploy.clone()).on_event(move |event| {
        if matches!(event, Event::ResultsSent { .. }) {
            deploy.cancel();
        }
    })
}

#[tokio::test]
async fn a_resume_does_not_answer_a_stale_read_of_the_round_before() {
    let (service, client) = fake(reused_id()).await;
    let (tool, runs) = work_tool();
    let first = detaching_after_one_round().tools([tool.clone()]);
    let error = client.run_task(request(), first).await.unwrap_err();
    service.inject(Route::GetTask, [Fault::StaleRead; 3]);

    client.resume_task(error.task_uuid().unwrap(), options().tools([tool])).await.unwrap();

    assert_eq!(runs.entries(), [json!({ "n": 1 }), json!({ "n": 2 })]);
}

#[tokio::test]
async fn a_detach_waits_until_the_task_moved_on_or_the_grace_is_over() {
    for (stale_reads, polls) in [(2, 4), (100, 5)] {
        let (service, client) = fake(reused_id()).await;
        service.inject(Route::GetTask, [Fault::None]);
        service.inject(Route::GetTask, std::iter::repeat_n(Fault::StaleRead, stale_reads));
        let options = detaching_after_one_round().tools([work_tool().0]);
        assert_kind!(client.run_task(request(), options).await.unwrap_err(), Detached { .. });
        assert_eq!(service.request_count(Route::GetTask), polls);
        assert_eq!(service.request_count(Route::SubmitToolResults), 1);
    }
}

#[tokio::test]
async fn a_detach_keeps_the_task_even_if_no_read_succeeds() {
    for fault in [Fault::Status(400), Fault::Delay(HOUR)] {
        let (service, client) = fake(reused_id()).await;
        service.inject(Route::GetTask, [Fault::None].into_iter().chain(repeat(fault)));
        let options = detaching_after_one_round().tools([work_tool().0]);
        assert_kind!(client.run_task(request(), options).await.unwrap_err(), Detached { .. });
        assert_eq!(statuses(&service), ["interrupted"]);
    }
}

#[tokio::test]
async fn a_detach_ends_a_guards_wait_while_no_handler_has_started() {
    let (service, client) = fake(one_call()).await;
    let deploy = CancellationToken::new();
    let (tool, runs) = work_tool();
    let waiting = options().tools([tool]).detach_token(deploy.clone()).guard(move |_, _| {
        deploy.cancel();
        pending()
    });
    let error = client.run_task(request(), waiting.timeout(500 * TICK)).await.unwrap_err();
    assert_kind!(error, Detached { .. });
    assert_eq!((statuses(&service), runs.entries().len()), (vec!["interrupted".into()], 0));
}

#[tokio::test]
async fn a_detach_lets_a_guard_decide_once_a_handler_has_started() {
    let calls = ["a", "b"].map(|id| ToolCall::new(id, "work", json!({})));
    let (service, client) = fake(Script::new().calls(calls).think(HOUR)).await;
    let deploy = CancellationToken::new();
    let options = options().tools([work_tool().0]).detach_token(deploy.clone());
    let options = options.guard(move |call, _| {
        if call.id == "b" {
            deploy.cancel();
        }
        async {
            tokio::time::sleep(3 * TICK).await;
            Ok(Verdict::allow())
        }
    });
    assert_kind!(client.run_task(request(), options).await.unwrap_err(), Detached { .. });
    assert_eq!(service.tasks()[0].last_output(), Some(&ToolOutput::content("run 2")));
}

#[tokio::test]
async fn two_resumes_of_one_task_run_its_handler_once() {
    let (service, client) = fake(one_call()).await;
    let uuid = client.create_task(&request()).await.unwrap().uuid;
    service.inject(Route::SubmitToolResults, [Fault::LostRequest]);
    let (tool, runs) = work_tool();
    let resume = || client.resume_task(&uuid, options().tools([tool.clone()]));
    let (first, second) = tokio::join!(resume(), resume());
    assert_eq!((first.unwrap(), runs.entries().len()), (second.unwrap(), 1));
}

#[tokio::test]
async fn a_task_that_does_not_exist_is_not_said_to_be_kept() {
    let (_service, client) = fake(one_call()).await;
    let error = client.resume_task("gone", options()).await.unwrap_err();
    assert_eq!((error.status(), error.cleanup()), (Some(404), Cleanup::NotNeeded));
}
