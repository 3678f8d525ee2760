//! Where `cancel_run` meets another feature, the owner, the canceler and a replay are told the same.

use std::sync::{Arc, Barrier};

use aist_client::journal::RunState;
use aist_client::testing::{FakeService, Script};
use aist_client::{CancellationToken, Client, Event, Task, TaskRequest, TaskStatus, text_input};
use serde_json::json;
use tokio::task::{JoinHandle, block_in_place};

use crate::journal::sabotage::Sabotage;
use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    a_typed_run_that_left_between_two_tasks_makes_no_second,
    a_typed_run_that_left_the_queue_makes_no_second_task,
    a_key_that_was_forgotten_while_its_second_task_queues_is_canceled_whole,
    an_owner_whose_last_write_is_held_up_hears_of_the_cancel,
    a_cancel_after_a_death_in_the_create_says_that_a_task_may_exist,
);

/// A typed run calls `work` and needs a second task. The question `hold` never ends.
fn prose_at_first() -> Script {
    Script::new().then(|task| match task.request.turns.first() {
        Some(_) => Script::new().reply("5"),
        None if task.question() == "hold" => endless(),
        None => Script::new().call("work", json!({})).reply("Five."),
    })
}

async fn assert_typed_run_is_canceled(client: &Client, service: &FakeService) {
    let tasks = service.tasks().len();
    let again = client.run_typed::<u8>(request(), keyed(&work_tool().0));
    assert_kind!(soon(again).await.unwrap_err(), Cancelled { by_key: true, .. });
    assert_eq!(service.tasks().len(), tasks);
}

/// Returns the typed run of `k` once its first task has ended, and another run has the only slot.
async fn queue_second_task(
    store: &Store,
    service: &FakeService,
    detach: &CancellationToken,
) -> JoinHandle<aist_client::Result<Task>> {
    let first = store.client(service).await;
    first.run_typed::<u8>(request(), keyed(&work_tool().0).answer_retries(0)).await.unwrap_err();
    first.create_task(&TaskRequest::new(1, [text_input("hold")])).await.unwrap();
    let holder = service.tasks().pop().unwrap().uuid;
    let (watched, events) = with_events(options().key("k").detach_token(detach.clone()));
    tokio::spawn(async move { first.resume_task(holder, options()).await });
    let journal = store.open().await;
    eventually(async || journal.list_runs(None, 9).await.unwrap().runs.len() == 2).await;

    let client = on(service, journal).max_active_tasks(1).build().unwrap();
    let run =
        tokio::spawn(async move { Ok(client.run_typed::<u8>(request(), watched).await?.task) });
    until(|| events.entries().iter().any(|event| matches!(event, Event::Queued { .. }))).await;
    run
}

async fn a_typed_run_that_left_between_two_tasks_makes_no_second(store: &Store) {
    let (service, client) = store.start(prose_at_first()).await;
    let deploy = CancellationToken::new();
    let leaving = keyed(&work_tool().0).detach_token(deploy.clone()).on_status(move |task| {
        if task.status == TaskStatus::COMPLETED {
            deploy.cancel();
        }
    });
    assert_kind!(client.run_typed::<u8>(request(), leaving).await.unwrap_err(), Detached { .. });
    assert_eq!(client.cancel_run("k").await.unwrap().state, RunState::Failed);
    assert_typed_run_is_canceled(&client, &service).await;

    // Here nothing tells the journal that another task will be wanted.
    let once = keyed(&work_tool().0).key("once");
    client.run_typed::<u8>(request(), once.clone().answer_retries(0)).await.unwrap_err();
    assert_eq!(client.cancel_run("once").await.unwrap().state, RunState::Finished);
    assert_kind!(client.run_typed::<u8>(request(), once).await.unwrap_err(), Cancelled { .. });
}

async fn a_typed_run_that_left_the_queue_makes_no_second_task(store: &Store) {
    let (service, client) = store.start(prose_at_first()).await;
    let deploy = CancellationToken::new();
    let run = queue_second_task(store, &service, &deploy).await;
    deploy.cancel();
    assert_kind!(run.await.unwrap().unwrap_err(), Detached { .. });
    assert_eq!(client.cancel_run("k").await.unwrap().state, RunState::Failed);
    assert_typed_run_is_canceled(&client, &service).await;
}

async fn a_key_that_was_forgotten_while_its_second_task_queues_is_canceled_whole(store: &Store) {
    let (service, client) = store.start(prose_at_first()).await;
    let run = queue_second_task(store, &service, &CancellationToken::new()).await;
    assert!(store.open().await.forget("k").await.unwrap());
    assert_eq!(client.cancel_run("k").await.unwrap().state, RunState::Failed);
    assert_typed_run_is_canceled(&client, &service).await;
    assert_kind!(soon(run).await.unwrap().unwrap_err(), Cancelled { .. });
}

async fn an_owner_whose_last_write_is_held_up_hears_of_the_cancel(store: &Store) {
    let (service, operator) = store.start(Script::new()).await;
    let mut sabotage = Sabotage::new(store).await;
    let owner = on(&service, sabotage.open().await).build().unwrap();
    let has_read = CancellationToken::new();
    let canceled = Arc::new(Barrier::new(2));
    let fire = has_read.clone();
    let wait = Arc::clone(&canceled);
    let pausing = options().key("k").cleanup_timeout(TICK).on_status(move |_| {
        fire.cancel();
        block_in_place(|| wait.wait());
    });
    let run = spawn_run(&owner, pausing);
    has_read.cancelled().await;
    assert_eq!(operator.cancel_run("k").await.unwrap().state, RunState::Failed);
    sabotage.begin_outage().await;
    canceled.wait();
    tokio::time::sleep(50 * TICK).await;
    sabotage.end_outage();

    assert_kind!(soon(run).await.unwrap().unwrap_err(), Cancelled { by_key: true, .. });
    let replay = operator.run_task(request(), options().key("k")).await;
    assert_kind!(replay.unwrap_err(), Cancelled { by_key: true, .. });
}

async fn a_cancel_after_a_death_in_the_create_says_that_a_task_may_exist(store: &Store) {
    store.execute(include_str!("../../../fixtures/journal-v1.sql")).await;
    let (_service, client) = store.start(Script::new()).await;
    for (key, may_exist) in [("creating", true), ("create_lost", true), ("unseen", false)] {
        let run = client.cancel_run(key).await.unwrap();
        assert_eq!(run.failure().unwrap().may_have_created_task(), may_exist, "{key}");
        assert_eq!(run.error.unwrap().contains("a task may have been created"), may_exist);
    }
}
