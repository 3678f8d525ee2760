//! A run reports its calls, its turns and its cost, however it ends.

use aist_client::chat::{ChatOptions, Completion, execute};
use aist_client::testing::{Fault, Route, Script};
use aist_client::{
    CancellationToken, Error, Event, HandlerResult, RunReport, Task, Tool, ToolCall, ToolContext,
    ToolOutcome, ToolOutput, Verdict,
};
use serde_json::json;

use crate::support::bank::{Try, keys_in_doubt, outcomes, paying_tool};
use crate::support::chat::{asks, call, hello, model, says};
use crate::support::*;

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Order {
    order: u32,
}

fn ids(report: &RunReport) -> Vec<&str> {
    report.calls().iter().map(|call| call.id.as_str()).collect()
}

fn round_of(tools: &[&str]) -> Script {
    Script::new().calls(tools.iter().map(|tool| ToolCall::new(*tool, *tool, json!({}))))
}

#[tokio::test]
async fn a_call_is_reported_as_its_handler_saw_it() {
    let script = Script::new().call("functions.Refund", json!({ "order": "7" })).cost(0.5);
    let (_service, client) = fake(script).await;
    let tool = Tool::typed("refund", "", |_: Order, context: ToolContext| async move {
        context.idempotency_key().to_owned()
    });
    let task = client.run_task(request(), options().tools([tool])).await.unwrap();

    let key = &task.report().calls()[0].idempotency_key;
    let call = json!({
        "id": "call-1", "tool": "refund", "arguments": r#"{"order":7}"#, "round": 1, "outcome": "content",
        "output": { "content": key }, "idempotency_key": key, "is_in_doubt": false, "fault": null,
    });
    let expected =
        json!({ "calls": [call], "calls_in_doubt": [], "turns": [task.turn], "cost": 0.5 });
    assert_eq!(json!(task.report()), expected);
}

#[tokio::test]
async fn the_report_is_no_part_of_a_tasks_json_its_equality_or_its_debug_output() {
    let (_service, client) = fake(one_call()).await;
    let task = client.run_task(request(), options().tools([work_tool().0])).await.unwrap();
    let read = client.get_task(&task.uuid).await.unwrap();
    assert_eq!((task.report().calls().len(), read.report()), (1, &RunReport::default()));
    assert_eq!((json!(task), format!("{task:?}")), (json!(read), format!("{read:?}")));
    assert_eq!(task, read);
}

#[tokio::test]
async fn a_timeout_is_in_doubt_whether_the_run_finishes_or_meets_its_round_limit() {
    for max_rounds in [1, 2] {
        let script = Script::new().call("work", json!({})).call("work", json!({ "n": 2 }));
        let (_service, client) = fake(script).await;
        let (tool, tries) = paying_tool(&[Try::TimesOut]);
        let options = options().tools([tool]).max_rounds(max_rounds);
        let outcome = client.run_task(request(), options).await;
        assert_eq!(outcome.is_ok(), max_rounds == 2);
        let report = outcome.as_ref().map_or_else(Error::report, Task::report);
        assert_eq!(keys_in_doubt(report), tries.entries()[..1]);
        assert_eq!(report.calls().len(), max_rounds as usize);
    }
}

#[tokio::test]
async fn of_a_call_and_its_repeats_the_first_is_in_doubt_until_one_returns_content() {
    use ToolOutcome::{Content, Refused, TimedOut};
    for (is_idempotent, second, in_doubt) in
        [(false, Refused, &["call-1"][..]), (true, Content, &[])]
    {
        let (_service, client) = fake(one_call().call("work", json!({}))).await;
        let (tool, _) = paying_tool(&[Try::TimesOut]);
        let tool = if is_idempotent { tool.idempotent() } else { tool };
        let task = client.run_task(request(), options().tools([tool])).await.unwrap();
        let report = task.report();
        assert_eq!(outcomes(report), [(TimedOut, true), (second, !is_idempotent)]);
        assert_eq!(report.calls_in_doubt().map(|call| &call.id).collect::<Vec<_>>(), in_doubt);
    }
}

#[tokio::test]
async fn a_fault_is_reported_with_its_message_and_only_a_handlers_leaves_doubt() {
    let broken_guard = work_tool().0.guard(|_, _| async { Err("the line broke".into()) });
    for (tool, is_in_doubt) in [
        (paying_tool(&[Try::Fails]).0, true),
        (paying_tool(&[Try::Panics]).0, true),
        (paying_tool(&[Try::Fails]).0.read_only(), false),
        (broken_guard, false),
    ] {
        let (_service, client) = fake(one_call()).await;
        let error = client.run_task(request(), options().tools([tool])).await.unwrap_err();
        assert_eq!(outcomes(error.report()), [(ToolOutcome::Fault, is_in_doubt)]);
        let call = &error.report().calls()[0];
        assert_mentions(call.fault.as_ref().unwrap(), &["the line broke"]);
        assert_eq!(call.output, None);
    }
}

#[tokio::test]
async fn a_look_up_that_fails_is_the_fault_of_its_repeat() {
    let (_service, client) = fake(one_call().call("work", json!({}))).await;
    let tool = paying_tool(&[Try::TimesOut]).0.reconcile(|_, _| async { Err("no ledger".into()) });
    let task = client.run_task(request(), options().tools([tool])).await.unwrap();
    assert_eq!(task.report().calls()[1].fault.as_deref(), Some("no ledger"));
    assert_eq!(task.report().calls_in_doubt().count(), 1);
}

#[tokio::test]
async fn a_stopped_run_has_its_calls_in_the_models_order_though_they_ended_in_another() {
    let (_service, client) = fake(round_of(&["stuck", "work"])).await;
    let token = CancellationToken::new();
    let options = options()
        .tools([stuck_tool("stuck", &CancellationToken::new()), work_tool().0])
        .max_concurrent_calls(2)
        .cancellation_token(token.clone())
        .on_event(move |event| {
            if matches!(event, Event::ToolFinished { .. }) {
                token.cancel();
            }
        });
    let error = client.run_task(request(), options).await.unwrap_err();
    let report = error.report();
    assert_eq!(ids(report), ["stuck", "work"]);
    assert_eq!(outcomes(report), [(ToolOutcome::Abandoned, true), (ToolOutcome::Content, false)]);
    assert_eq!(report.calls()[1].output, Some(ToolOutput::content("run 1")));
}

#[tokio::test]
async fn a_call_is_reported_if_its_task_is_canceled_elsewhere_while_it_runs() {
    let (_service, client) = fake(one_call()).await;
    let other = client.clone();
    let tool = Tool::typed("work", "", move |(): (), context: ToolContext| {
        let other = other.clone();
        async move { HandlerResult::Ok(other.cancel_task(context.task_uuid().unwrap(), "").await?) }
    });
    let task = client.run_task(request(), options().tools([tool])).await.unwrap();
    let error = task.error_for_status().unwrap_err();
    assert_eq!(outcomes(error.report()), [(ToolOutcome::Content, false)]);
    assert_eq!((error.report().turns().len(), error.report().cost()), (0, None));
}

#[tokio::test]
async fn a_handler_is_in_doubt_if_its_task_is_canceled_while_a_siblings_guard_waits() {
    let (_service, client) = fake(round_of(&["stuck", "work"])).await;
    let other = client.clone();
    let guarded = work_tool().0.guard(move |_, context| {
        let other = other.clone();
        async move {
            other.cancel_task(context.task_uuid().unwrap(), "").await?;
            tokio::time::sleep(2 * TICK).await;
            Ok(Verdict::allow())
        }
    });
    let tools = [stuck_tool("stuck", &CancellationToken::new()), guarded];
    let options = options().tools(tools).max_concurrent_calls(2);
    let task = client.run_task(request(), options).await.unwrap();
    let abandoned = ToolOutcome::Abandoned;
    assert_eq!(outcomes(task.report()), [(abandoned, true), (abandoned, false)]);
}

#[tokio::test]
async fn a_failed_or_canceled_task_adds_its_cost_but_not_its_turn() {
    for status in ["failed", "canceled"] {
        let mut ended = task(status);
        ended["turn"] = json!({ "metadata": { "cost": { "total": 0.5 } } });
        let (_server, client) = polled_as([ended]).await;
        let task = client.run_task(request(), options()).await.unwrap();
        assert_eq!((task.report().turns().len(), task.report().cost()), (0, Some(0.5)));
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_passes_the_report_on() {
    let (_service, client) = fake(one_call()).await;
    let task = client.run_task(request(), options().tools([work_tool().0])).await.unwrap();
    assert_eq!(ids(task.json::<Order>().unwrap_err().report()), ["call-1"]);
}

/// Calls `work` in each task. The first costs 0.90, and only a later one answers well.
fn right_at_the_second_try() -> Script {
    Script::new().call("work", json!({})).then(|task| {
        if task.request.turns.is_empty() {
            Script::new().reply("Done.").cost(0.90)
        } else {
            Script::new().reply(r#"{"order": 7}"#).cost(0.01)
        }
    })
}

#[tokio::test]
async fn a_typed_run_reports_the_turns_the_cost_and_the_calls_of_all_its_tasks() {
    let (_service, client) = fake(right_at_the_second_try()).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    let answer = client.run_typed::<Order>(request(), options().tools([tool])).await.unwrap();
    let report = answer.task.report();
    assert_eq!((answer.value.order, report.cost()), (7, Some(0.90 + 0.01)));
    assert_eq!(report.turns()[0].input().next().unwrap().text(), Some("Hello"));
    assert_eq!(report.turns()[1..], [answer.task.turn.clone().unwrap()]);
    // The second task's call has the same round and place, and must not pass for a repeat.
    assert_eq!(
        outcomes(report),
        [(ToolOutcome::TimedOut, true), (ToolOutcome::UnknownTool, false)]
    );
    assert_eq!(keys_in_doubt(report), tries.entries());
}

#[tokio::test]
async fn a_typed_run_that_fails_reports_its_first_task() {
    for retries in [0, 1] {
        let (service, client) = fake(right_at_the_second_try()).await;
        service.inject(Route::CreateTask, [Fault::None, Fault::Status(402)]);
        let options = options().tools([work_tool().0]).answer_retries(retries);
        let error = client.run_typed::<Order>(request(), options).await.unwrap_err();
        let report = error.report();
        assert_eq!((report.calls().len(), report.turns().len(), report.cost()), (1, 1, Some(0.90)));
    }
}

#[tokio::test]
async fn the_chat_loop_reports_its_calls_in_its_completion_and_in_its_error() {
    for max_iterations in [1, 2] {
        let (_server, provider) = model([asks(&[call("a", "work", "{}")]), says("Done.")]).await;
        let (tool, tries) = paying_tool(&[Try::TimesOut]);
        let options = ChatOptions::new().tools([tool]).max_iterations(max_iterations);
        let outcome = execute(&provider, &mut hello(), options).await;
        assert_eq!(outcome.is_ok(), max_iterations == 2);
        let report = outcome.as_ref().map_or_else(Error::report, Completion::report);
        assert_eq!(keys_in_doubt(report), tries.entries());
        assert_eq!((report.turns().len(), report.cost()), (0, None));
    }
}

#[tokio::test]
async fn the_listener_of_a_dropped_run_hears_of_the_doubt() {
    let (_service, client) = fake(Script::new().call("functions.stuck", json!({}))).await;
    let started = CancellationToken::new();
    let (options, events) = with_events(options().tools([stuck_tool("stuck", &started)]));
    started.run_until_cancelled(client.run_task(request(), options)).await;
    let finished = json!(events.entries()[2]);
    assert_eq!((&finished["tool"], &finished["is_in_doubt"]), (&json!("stuck"), &json!(true)));
}
