//! A guard stands between a valid call and its handler.

use std::future::{Ready, pending, ready};
use std::time::Duration;

use aist_client::testing::Script;
use aist_client::{
    CancellationToken, HandlerResult, Tool, ToolCall, ToolContext, ToolOutput, Verdict,
};
use serde_json::json;

use crate::support::*;

/// A guard that logs its name, and refuses the calls that say so.
fn logging(
    name: &'static str,
    log: &Log<&'static str>,
) -> impl Fn(ToolCall, ToolContext) -> Ready<HandlerResult<Verdict>> + use<> {
    let log = log.clone();
    move |call, _| {
        log.push(name);
        ready(Ok(if call.arguments["refuse"] == name {
            Verdict::refuse(name)
        } else {
            Verdict::allow()
        }))
    }
}

#[tokio::test]
async fn the_runs_guards_come_first_and_a_refusal_reaches_the_model() {
    let script =
        ["run", "tool", "nobody"].map(|by| ToolCall::new(by, "work", json!({ "refuse": by })));
    let (service, client) = fake(Script::new().calls(script)).await;
    let asked = Log::new();
    let tool = work_tool().0.guard(logging("tool", &asked));
    client
        .run_task(request(), options().tools([tool]).guard(logging("run", &asked)))
        .await
        .unwrap();

    assert_eq!(asked.entries(), ["run", "run", "tool", "run", "tool"]);
    let refused = |by| ToolOutput::error(by).with_reason("refused");
    assert_eq!(
        service.tasks()[0].outputs(),
        [&refused("run"), &refused("tool"), &ToolOutput::content("run 1")]
    );
}

#[tokio::test]
async fn the_runs_guard_covers_on_missing_tool() {
    let (service, client) = fake(Script::new().call("ghost", json!({ "refuse": "run" }))).await;
    let options = options().on_missing_tool(|_| async { "boo" }).guard(logging("run", &Log::new()));
    client.run_task(request(), options).await.unwrap();
    assert_eq!(service.tasks()[0].outputs()[0].reason(), Some("refused"));
}

#[tokio::test]
async fn a_guard_is_not_asked_about_a_call_that_cannot_be_made() {
    let asked = Log::new();
    let tool = Tool::new("work", "", None, |(): ()| async {}).guard(logging("tool", &asked));
    let output = tool.call(json!({ "extra": 1 }), ToolContext::new()).await.unwrap();
    assert_eq!((output.reason(), asked.entries().len()), (Some("invalid_arguments"), 0));
}

#[tokio::test]
async fn a_guard_that_fails_or_panics_keeps_the_handler_from_running() {
    let (tool, runs) = work_tool();
    for guarded in [
        tool.clone().guard(|_, _| async { Err("no database".into()) }),
        tool.guard(|_, _| async { panic!("no database") }),
    ] {
        let error = guarded.call(json!({}), ToolContext::new()).await.unwrap_err();
        assert_kind!(error, Handler { .. });
        assert_mentions(with_causes(error), &["no database"]);
    }
    assert!(runs.entries().is_empty());
}

#[tokio::test(start_paused = true)]
async fn waiting_for_approval_does_not_count_against_the_tools_timeout() {
    let tool = work_tool().0.timeout(TICK).guard(|_, _| async {
        tokio::time::sleep(HOUR).await;
        Ok(Verdict::allow())
    });
    assert_eq!(tool.call(json!({}), ToolContext::new()).await.unwrap().text(), "run 1");
}

#[tokio::test]
async fn the_deadline_and_the_token_apply_to_a_guard() {
    let (service, client) = fake(one_call()).await;
    let (tool, runs) = work_tool();
    let options = options().tools([tool]);

    let waiting = options.clone().guard(|_, _| pending()).timeout(Duration::from_millis(500));
    assert_kind!(client.run_task(request(), waiting).await.unwrap_err(), Timeout { .. });

    let token = CancellationToken::new();
    let too_late = options.cancellation_token(token.clone()).guard(move |_, _| {
        token.cancel();
        ready(Ok(Verdict::allow()))
    });
    assert_kind!(client.run_task(request(), too_late).await.unwrap_err(), Cancelled { .. });
    assert_eq!((statuses(&service), runs.entries().len()), (vec!["canceled".into(); 2], 0));
}

#[tokio::test]
async fn a_task_that_was_canceled_during_a_slow_guard_runs_no_handler() {
    let (_service, client) = fake(one_call()).await;
    let (tool, runs) = work_tool();
    let elsewhere = client.clone();
    let options = options().tools([tool]).guard(move |_, context| {
        let elsewhere = elsewhere.clone();
        async move {
            elsewhere.cancel_task(context.task_uuid().unwrap(), "no longer wanted").await?;
            tokio::time::sleep(2 * TICK).await;
            Ok(Verdict::allow())
        }
    });
    let task = client.run_task(request(), options).await.unwrap();
    assert_eq!((task.status.as_str(), runs.entries().len()), ("canceled", 0));
}
