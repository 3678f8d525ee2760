//! An answer that was paid for is not lost when its run is about to stop.

use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{Cleanup, RunOptions};

use crate::support::*;

/// The next poll would always come after the deadline.
fn with_deadline(seconds: u64) -> RunOptions {
    options().poll_interval(HOUR).timeout(Duration::from_secs(seconds))
}

#[tokio::test]
async fn a_task_that_ends_well_within_the_timeout_is_returned() {
    let (_service, client) = fake(Script::new().think(10 * TICK).reply("done")).await;
    assert_eq!(client.run_task(request(), with_deadline(10)).await.unwrap().text(), "done");
}

#[tokio::test]
async fn a_poll_just_before_the_deadline_starts_no_round() {
    let (service, client) = fake(one_call()).await;
    let (tool, runs) = work_tool();
    let error = client.run_task(request(), with_deadline(4).tools([tool])).await.unwrap_err();
    assert_kind!(error, Timeout { last_status: Some(_), .. });
    assert_eq!((runs.entries().len(), error.cleanup()), (0, Cleanup::Confirmed));
    // After 2 s, 1 s, 500 ms, 250 ms, 125 ms and 100 ms.
    assert!(service.request_count(Route::GetTask) <= 6);
}

#[tokio::test]
async fn after_a_429_no_poll_comes_early() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::CreateTask, [Fault::Status(429)]);
    let error = client.run_task(request(), with_deadline(2)).await.unwrap_err();
    assert_kind!(error, Timeout { .. });
    assert_eq!(service.request_count(Route::GetTask), 0);
}

#[tokio::test]
async fn a_task_that_the_clean_up_finds_completed_is_in_the_error() {
    let (_service, client) = fake(one_call().cost(0.5)).await;
    let options = stopping_after_a_round(options().tools([work_tool().0]));
    let error = client.run_task(request(), options).await.unwrap_err();
    assert_kind!(error, Cancelled { .. });
    assert_mentions(&error, &["had completed", "last_task"]);
    let task = error.last_task().unwrap();
    assert_eq!((task.text().as_str(), error.report().cost()), ("done", Some(0.5)));
    assert_eq!(error.report().turns(), [task.turn.clone().unwrap()]);
    assert_eq!((task.report(), task.is_replay()), (error.report(), false));
}

#[tokio::test]
async fn a_task_that_the_clean_up_finds_failed_is_not() {
    let (_service, client) = fake(one_call().fail("out of credit")).await;
    let options = stopping_after_a_round(options().tools([work_tool().0]));
    let error = client.run_task(request(), options).await.unwrap_err();
    assert!(error.last_task().is_none() && !error.to_string().contains("completed"), "{error}");
}

#[tokio::test]
async fn a_typed_run_counts_each_of_its_tasks_once() {
    let script = Script::new().then(|task| match task.request.turns.len() {
        0 => Script::new().reply("No.").cost(1.0),
        _ => one_call().cost(0.5),
    });
    let (_service, client) = fake(script).await;
    let outcome = client.run_typed::<u32>(request(), stopping_after_a_round(options())).await;
    let error = outcome.unwrap_err();
    assert_eq!((error.report().turns().len(), error.report().cost()), (2, Some(1.5)));
    assert_eq!(error.last_task().unwrap().text(), "done");
}
