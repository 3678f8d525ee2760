//! No slot is held for ever, and no run is taken for abandoned while someone works on it.

use aist_client::journal::RunState;
use aist_client::testing::Script;
use aist_client::{CancellationToken, Cleanup};

use crate::journal::sabotage::{Mishap, Sabotage};
use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    a_finished_task_that_is_too_large_to_read_frees_its_slot,
    a_process_knows_its_own_runs_after_the_clock_has_jumped,
    a_refused_create_reclaims_abandoned_runs,
    a_caller_that_leaves_at_once_does_not_start_the_clock_again,
    the_advice_after_an_abandoned_run_depends_on_its_calls,
);

async fn a_finished_task_that_is_too_large_to_read_frees_its_slot(store: &Store) {
    let (service, _) = fake(Script::new().reply("long ".repeat(1000))).await;
    let client = on(&service, store.open().await).max_reply_bytes(1000).max_active_tasks(1);
    let client = client.build().unwrap();
    for key in ["k", "next", "k"] {
        let error = soon(client.run_task(request(), options().key(key))).await.unwrap_err();
        assert_kind!(error, ReplyTooLarge { .. });
        assert_eq!(error.cleanup(), Cleanup::NotNeeded);
        assert_eq!(store.state_of(key).await, [RunState::Failed]);
    }
}

async fn a_process_knows_its_own_runs_after_the_clock_has_jumped(store: &Store) {
    let (service, _) = fake(one_call()).await;
    let client = on(&service, store.open().await.takeover_after(HOUR)).max_active_tasks(1);
    let client = client.build().unwrap();
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let working = options().tools([gated_tool(&started, &proceed)]);
    let first = spawn_run(&client, working.clone());
    started.cancelled().await;

    store.let_leases_expire().await;
    assert_eq!(client.cancel_abandoned_runs().await.unwrap(), 0);
    let (working, events) = with_events(working);
    let second = spawn_run(&client, working);
    until(|| !events.entries().is_empty()).await;
    let journal = store.open().await;
    eventually(async || {
        let runs = journal.list_runs(None, 9).await.unwrap().runs;
        runs.iter().any(|run| run.task_uuid.is_some() && run.owner.is_some())
    })
    .await;

    proceed.cancel();
    first.await.unwrap().unwrap();
    second.await.unwrap().unwrap();
    assert_eq!(statuses(&service), ["completed"; 2]);
}

async fn a_refused_create_reclaims_abandoned_runs(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    for key in 0..5 {
        let keeping = options().key(key.to_string()).keep_task_on_error(true);
        client.run_task(request(), keeping).await.unwrap_err();
    }
    store.let_leases_expire().await;
    soon(client.run_task(request(), keyed(&work_tool().0))).await.unwrap();
    assert_eq!(statuses(&service).pop().unwrap(), "completed");
}

async fn a_caller_that_leaves_at_once_does_not_start_the_clock_again(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    store.let_leases_expire().await;
    // It leaves as it tries to begin a run, and then as it takes the old one over. On Postgres the read
    // in between is a commit too.
    for commit in 0..2 {
        let sabotage = Sabotage::new(store).await;
        let caller = on(&service, sabotage.open().await).build().unwrap();
        sabotage.plan.strike(Mishap::Held, commit * (1 + usize::from(store.is_postgres())));
        let run = caller.run_task(request(), options().key("k"));
        assert!(sabotage.plan.struck.run_until_cancelled(run).await.is_none());
        sabotage.plan.released.cancel();
        caller.wait_for_cleanup().await;
    }
    assert_eq!(client.cancel_abandoned_runs().await.unwrap(), 1);
    assert_eq!(statuses(&service), ["canceled"]);
}

async fn the_advice_after_an_abandoned_run_depends_on_its_calls(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    let no_call_ran = options().key("idle").keep_task_on_error(true);
    client.run_task(request(), no_call_ran).await.unwrap_err();
    store.let_leases_expire().await;
    assert_eq!(client.cancel_abandoned_runs().await.unwrap(), 2);

    let advice = async |key| client.run_task(request(), options().key(key)).await.unwrap_err();
    assert_mentions(advice("idle").await, &["forget its key"]);
    let after_a_call = advice("k").await.to_string();
    assert!(
        after_a_call.contains("find_runs") && !after_a_call.contains("forget"),
        "{after_a_call}"
    );
}
