//! `cancel_runs` stops every key of a prefix that the journal knows, and no other.

use std::time::Duration;

use aist_client::journal::RunState;
use aist_client::{CancellationToken, Event};

use crate::journal::store::*;
use crate::support::*;

on_both_stores!(it_stops_running_and_queued_keys, it_denies_the_calls_of_pruned_runs);

async fn it_stops_running_and_queued_keys(store: &Store) {
    let (service, operator) = store.start(one_call()).await;
    let (tool, effects) = work_tool();
    let client = on(&service, store.open().await).max_active_tasks(1).build().unwrap();
    client.run_task(request(), keyed(&tool).key("c7/done")).await.unwrap();
    let asked = CancellationToken::new();
    let proceed = CancellationToken::new();
    let running = spawn_run(&client, gated_guard(keyed(&tool).key("c7/running"), &asked, &proceed));
    asked.cancelled().await;
    let (watched, events) = with_events(keyed(&tool));
    let [queued, other] =
        ["c7/queued", "c70/a"].map(|key| spawn_run(&client, watched.clone().key(key)));
    until(|| {
        events.entries().iter().filter(|event| matches!(event, Event::Queued { .. })).count() == 2
    })
    .await;

    let runs = operator.cancel_runs("c7/").await.unwrap();
    proceed.cancel();

    let states: Vec<_> = runs.iter().map(|run| (run.key.as_deref().unwrap(), run.state)).collect();
    let finished = RunState::Finished;
    let failed = RunState::Failed;
    assert_eq!(states, [("c7/done", finished), ("c7/queued", failed), ("c7/running", failed)]);
    for run in [running, queued] {
        assert_kind!(soon(run).await.unwrap().unwrap_err(), Cancelled { by_key: true, .. });
    }
    soon(other).await.unwrap().unwrap();
    client.run_task(request(), keyed(&tool).key("c7/unused")).await.unwrap();
    assert_eq!(effects.entries().len(), 3);
    assert_eq!(statuses(&service), ["completed", "canceled", "completed", "completed"]);
}

async fn it_denies_the_calls_of_pruned_runs(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    journal.prune(Duration::ZERO).await.unwrap();
    for prefix in ["", " "] {
        assert_mentions(client.cancel_runs(prefix).await.unwrap_err(), &["prefix is empty"]);
    }
    assert_eq!(client.cancel_runs("other").await.unwrap(), []);
    assert_eq!(journal.deferred_calls().await.unwrap().len(), 1);

    assert_eq!(client.cancel_runs("k").await.unwrap(), []);
    let error = client.approve_call(id, deferring(work_tool().0)).await.unwrap_err();
    assert_kind!(error, AlreadyDecided { was_approved: false, .. });
}
