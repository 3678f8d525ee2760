//! `max_active_tasks` queues runs instead of letting the service refuse them.

use std::iter::repeat;
use std::time::Duration;

use aist_client::testing::{FakeService, FakeTask, Fault, Route, Script};
use aist_client::{
    CancellationToken, Cleanup, Client, Event, Result, RunOptions, Task, TaskRequest, TaskStatus,
    text_input,
};
use futures_util::future::join_all;
use tokio::task::JoinHandle;

use crate::support::*;

async fn limited(script: Script, limit: usize) -> (FakeService, Client) {
    fake_with(script, |builder| builder.max_active_tasks(limit)).await
}

async fn spawn_queued(client: &Client, options: RunOptions) -> JoinHandle<Result<Task>> {
    let (options, events) = with_events(options);
    let run = spawn_run(client, options);
    until(|| !events.entries().is_empty()).await;
    assert!(matches!(events.entries()[..], [Event::Queued { .. }]), "{:?}", events.entries());
    run
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_runs_pass_five_slots_with_no_refusal() {
    let (service, client) = limited(one_call(), 5).await;
    let options = options().tools([work_tool().0]);
    for run in (0..200).map(|_| spawn_run(&client, options.clone())).collect::<Vec<_>>() {
        assert_eq!(run.await.unwrap().unwrap().status, TaskStatus::COMPLETED);
    }
    assert_eq!(service.request_count(Route::CreateTask), 200);
}

#[tokio::test]
async fn runs_start_in_order() {
    let (service, client) = limited(Script::new(), 1).await;
    let questions: Vec<String> = (0..10).map(|n| n.to_string()).collect();
    let ask = |question| client.run_task(TaskRequest::new(1, [text_input(question)]), options());
    join_all(questions.iter().map(ask)).await;
    assert_eq!(service.tasks().iter().map(FakeTask::question).collect::<Vec<_>>(), questions);
}

#[tokio::test]
async fn the_queue_obeys_the_tokens_but_not_the_timeout() {
    let (service, client) = limited(endless(), 1).await;
    let holder = spawn_run(&client, options());
    service.wait_for_status(0, TaskStatus::PENDING).await.unwrap();
    let token = CancellationToken::new();
    let cancelled = spawn_queued(&client, options().cancellation_token(token.clone())).await;
    let detached = spawn_queued(&client, options().detach_token(token.clone())).await;
    let timed = spawn_queued(&client, options().timeout(Duration::from_millis(500))).await;

    token.cancel();
    assert_kind!(cancelled.await.unwrap().unwrap_err(), Cancelled { .. });
    assert_kind!(detached.await.unwrap().unwrap_err(), Detached { .. });
    tokio::time::sleep(Duration::from_millis(600)).await;
    holder.abort();
    assert_eq!(timed.await.unwrap().unwrap_err().cleanup(), Cleanup::Confirmed);
    assert_eq!(statuses(&service), ["canceled"; 2]);
}

#[tokio::test]
async fn a_slot_is_held_until_clean_up_has_ended() {
    let (service, client) = limited(one_call(), 1).await;
    service.inject(Route::CancelTask, repeat(Fault::Status(503)));
    let error = client.run_task(request(), options().cleanup_timeout(TICK)).await.unwrap_err();
    assert_eq!(error.cleanup(), Cleanup::Pending);
    let next = spawn_queued(&client, options().tools([work_tool().0])).await;
    service.clear_faults();
    next.await.unwrap().unwrap();
    assert_eq!(statuses(&service), ["canceled", "completed"]);
}

#[tokio::test]
async fn a_slot_is_released_however_clean_up_went() {
    let (service, client) = limited(one_call(), 1).await;
    service.inject(Route::CreateTask, [Fault::Status(422), Fault::LostReply]);
    service.inject(Route::CancelTask, [Fault::Status(403)]);
    for (keep, cleanup) in [
        (false, Cleanup::NotNeeded),
        (false, Cleanup::Failed),
        (false, Cleanup::Failed),
        (true, Cleanup::Kept),
        (false, Cleanup::Confirmed),
    ] {
        let options = options().keep_task_on_error(keep);
        let run =
            tokio::time::timeout(Duration::from_secs(30), client.run_task(request(), options));
        assert_eq!(run.await.expect("the slot leaked").unwrap_err().cleanup(), cleanup);
    }
}

#[tokio::test]
async fn a_resume_never_queues_but_counts() {
    let (service, client) = limited(endless(), 1).await;
    let uuid = client.create_task(&request()).await.unwrap().uuid;
    let holder = spawn_run(&client, options());
    service.wait_for_status(1, TaskStatus::PENDING).await.unwrap();
    let runner = client.clone();
    let polled = CancellationToken::new();
    let fire = polled.clone();
    let options_of_resume = options().on_status(move |_| fire.cancel());
    let resumed = tokio::spawn(async move { runner.resume_task(uuid, options_of_resume).await });
    polled.cancelled().await;

    holder.abort();
    holder.await.unwrap_err();
    client.wait_for_cleanup().await;
    let _next = spawn_queued(&client, options()).await;
    resumed.abort();
    service.wait_for_status(2, TaskStatus::PENDING).await.unwrap();
}
