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
