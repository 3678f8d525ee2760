//! `on_event` tells a run's story.

use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Event, ToolCall};
use serde_json::json;

use crate::support::*;

fn summary(event: &Event) -> String {
    match event {
        Event::Created { .. } => "created".into(),
        Event::ToolStarted { call, round, .. } => format!("start {} in {round}", call.name),
        Event::ToolFinished { outcome, output, .. } => {
            format!("{} {:?}", outcome.as_str(), output.as_ref().map(aist_client::ToolOutput::text))
        }
        Event::ResultsSent { round, count, .. } => format!("sent {count} in {round}"),
        Event::Retry { cause, .. } => format!("retry 502: {}", cause.contains("502")),
        Event::Cleanup { outcome, .. } => format!("{outcome:?}"),
        other => format!("{other:?}"),
    }
}

#[tokio::test]
async fn events_come_in_order() {
    let first = ["a", "b"].map(|id| ToolCall::new(id, "work", json!({})));
    let (service, client) = fake(Script::new().calls(first).call("stuck", json!({}))).await;
    service.inject(Route::SubmitToolResults, [Fault::Status(502)]);
    let token = CancellationToken::new();
    let tools = [work_tool().0, stuck_tool("stuck", &token)];
    let (options, events) = with_events(options().tools(tools).cancellation_token(token));

    client.run_task(request(), options).await.unwrap_err();

    let expected = [
        "created",
        "start work in 1",
        "content Some(\"run 1\")",
        "start work in 1",
        "content Some(\"run 2\")",
        "retry 502: true",
        "sent 2 in 1",
        "start stuck in 2",
        "abandoned None",
        "Confirmed",
    ];
    assert_eq!(events.entries().iter().map(summary).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_finished_call_reports_its_time() {
    let (_service, client) = fake(one_call()).await;
    let slow = stuck_tool("work", &CancellationToken::new()).timeout(5 * TICK);
    let (options, events) = with_events(options().tools([slow]));
    client.run_task(request(), options).await.unwrap();
    let finished = &events.entries()[2];
    assert!(
        matches!(finished, Event::ToolFinished { elapsed, .. } if *elapsed >= 5 * TICK),
        "{finished:?}"
    );
}

#[tokio::test]
async fn a_listener_that_panics_stops_neither_the_run_nor_its_clean_up() {
    let (service, client) = fake(one_call()).await;
    let error =
        client.run_task(request(), options().on_event(|_| panic!("oops"))).await.unwrap_err();
    assert_kind!(error, MissingToolHandler { .. });
    assert_eq!(statuses(&service), ["canceled"]);
}

#[tokio::test]
async fn events_say_whose_they_are_from_the_queue_on() {
    let (_service, client) = fake_with(one_call(), |builder| builder.max_active_tasks(1)).await;
    let (options, events) = with_events(options().tools([work_tool().0]));
    let run = || client.run_task(request(), options.clone());
    let (first, second) = tokio::try_join!(run(), run()).unwrap();

    let events = events.entries();
    let queued = events.iter().find(|event| matches!(event, Event::Queued { .. })).unwrap();
    let (of_second, of_first): (Vec<_>, Vec<_>) =
        events.iter().partition(|event| event.run_id() == queued.run_id());
    assert_eq!(
        of_first.iter().map(|event| event.task_uuid()).collect::<Vec<_>>(),
        [Some(&*first.uuid); 4]
    );
    assert_eq!((queued.task_uuid(), of_second.len()), (None, 5));
    let run_id = queued.run_id().to_string();
    assert_eq!(
        json!(of_second[4]),
        json!({ "type": "results_sent", "run_id": run_id, "task_uuid": second.uuid, "round": 1, "count": 1 })
    );
    let finished = json!(of_second[3]);
    assert_eq!((&finished["outcome"], finished["elapsed_ms"].is_u64()), (&json!("content"), true));
}
