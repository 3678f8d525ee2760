//! Processes share the account's slots, and free those that nobody will come back for.

use std::iter::repeat;
use std::time::Duration;

use aist_client::journal::RunState;
use aist_client::testing::{FakeService, FakeTask, Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, Client, Event, TaskRequest, TaskStatus, text_input};
use futures_util::future::try_join_all;

use crate::journal::store::*;
use crate::support::*;

async fn limited(store: &Store, service: &FakeService, limit: usize) -> Client {
    on(service, store.open().await).max_active_tasks(limit).build().unwrap()
}

on_both_stores!(
    two_replicas_pass_five_slots_with_no_refusal,
    a_replica_with_a_backlog_does_not_starve_another,
    a_keys_own_task_is_taken_over_past_the_queue,
    an_abandoned_run_is_canceled_by_whoever_needs_its_slot,
    an_abandoned_task_that_finished_keeps_its_answer,
    a_run_with_no_key_cancels_when_dropped,
    a_cancel_that_is_owed_is_finished_by_another_process,
);

async fn two_replicas_pass_five_slots_with_no_refusal(store: &Store) {
    let (service, _) = fake(Script::new().think(5 * TICK)).await;
    let replicas = [limited(store, &service, 5).await, limited(store, &service, 5).await];
    let run = |n: usize| {
        replicas[n % 2]
            .run_task(request(), if n < 20 { options().key(n.to_string()) } else { options() })
    };
    try_join_all((0..40).map(run)).await.unwrap();
    assert_eq!(service.request_count(Route::CreateTask), 40);
}

async fn a_replica_with_a_backlog_does_not_starve_another(store: &Store) {
    let (service, _) = fake(
        Script::new()
            .then(|task| if task.question() == "Hello" { endless() } else { Script::new() }),
    )
    .await;
    let busy = limited(store, &service, 1).await;
    let quiet = limited(store, &service, 1).await;
    let holder = spawn_run(&busy, options());
    service.wait_for_status(0, TaskStatus::PENDING).await.unwrap();
    let (options, events) = with_events(options());
    let ask = |client: &Client, name: String| {
        let client = client.clone();
        let options = options.clone().key(&name);
        async move { client.run_task(TaskRequest::new(1, [text_input(name)]), options).await }
    };
    let backlog = tokio::spawn(try_join_all((0..8).map(|n| ask(&busy, n.to_string()))));
    until(|| events.entries().len() == 8).await;
    let late = tokio::spawn(ask(&quiet, "late".into()));
    until(|| events.entries().len() == 9).await;
    assert!(events.entries().iter().all(|event| matches!(event, Event::Queued { .. })));

    holder.abort();
    late.await.unwrap().unwrap();
    backlog.await.unwrap().unwrap();
    let mut order: Vec<_> = service.tasks().iter().skip(1).map(FakeTask::question).collect();
    let place = order.iter().position(|name| name == "late").unwrap();
    order.remove(place);
    assert!(place <= 2 && order.is_sorted(), "{place} in {order:?}");
}

async fn a_keys_own_task_is_taken_over_past_the_queue(store: &Store) {
    let (service, _) = fake(one_call()).await;
    let client = limited(store, &service, 1).await;
    drop_in_handler(&client, "work", options()).await;
    let tool = work_tool().0.idempotent();
    let (queued, events) = with_events(keyed(&tool).key("new").timeout(HOUR));
    let queued = spawn_run(&client, queued);
    until(|| !events.entries().is_empty()).await;
    client.run_task(request(), keyed(&tool)).await.unwrap();
    queued.await.unwrap().unwrap();
}

async fn an_abandoned_run_is_canceled_by_whoever_needs_its_slot(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    assert_eq!(client.cancel_abandoned_runs().await.unwrap(), 0);

    let impatient = on(&service, store.open().await.abandon_after(10 * TICK)).max_active_tasks(1);
    impatient.build().unwrap().run_task(request(), options().tools([work_tool().0])).await.unwrap();

    assert_eq!(statuses(&service), ["canceled", "completed"]);
    assert_kind!(
        client.run_task(request(), options().key("k")).await.unwrap_err(),
        Abandoned { .. }
    );
}

async fn an_abandoned_task_that_finished_keeps_its_answer(store: &Store) {
    let (service, _) = fake(Script::new().reply("Paid for.")).await;
    let client = on(&service, store.open().await.abandon_after(Duration::ZERO)).build().unwrap();
    let deploy = CancellationToken::new();
    let leaving =
        options().key("k").detach_token(deploy.clone()).on_event(move |_| deploy.cancel());
    client.run_task(request(), leaving).await.unwrap_err();
    assert_eq!(client.cancel_abandoned_runs().await.unwrap(), 1);
    assert_eq!(client.run_task(request(), options().key("k")).await.unwrap().text(), "Paid for.");
}

async fn a_run_with_no_key_cancels_when_dropped(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let started = CancellationToken::new();
    started
        .run_until_cancelled(
            client.run_task(request(), options().tools([stuck_tool("work", &started)])),
        )
        .await;
    client.wait_for_cleanup().await;
    assert_eq!(statuses(&service), ["canceled"]);
    assert_eq!(
        store.open().await.list_runs(None, 1).await.unwrap().runs[0].state,
        RunState::Failed
    );
}

async fn a_cancel_that_is_owed_is_finished_by_another_process(store: &Store) {
    let (service, other) = store.start(one_call()).await;
    let client = on(&service, store.open().await).retry_policy(no_retries()).build().unwrap();
    service.inject(Route::CancelTask, repeat(Fault::Status(503)));
    for key in ["by its key", "by a sweep"] {
        assert_eq!(
            client.run_task(request(), options().key(key)).await.unwrap_err().cleanup(),
            Cleanup::Failed
        );
        assert_eq!(store.state_of(key).await, [RunState::Canceling]);
    }
    assert_eq!(client.cancel_abandoned_runs().await.unwrap_err().status(), Some(503));

    service.clear_faults();
    let error = other.run_task(request(), options().key("by its key")).await.unwrap_err();
    assert_kind!(error, MissingToolHandler { .. });
    assert_eq!(other.cancel_abandoned_runs().await.unwrap(), 1);
    assert_eq!(statuses(&service), ["canceled"; 2]);
}
