//! `cancel_run` stops a key from any process, in every state.

use std::iter::repeat;

use aist_client::journal::{CallState, DeferredState, RunState};
use aist_client::testing::{Fault, Route, Script};
use aist_client::{
    CancellationToken, Cleanup, Event, Resolution, TaskStatus, ToolCall, ToolOutput,
};
use serde_json::json;

use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    the_owner_and_all_who_wait_or_come_later_are_told,
    handlers_that_had_started_finish_and_no_other_starts,
    a_guard_that_waits_is_ended,
    a_key_that_is_queued_or_unseen_never_starts,
    a_cancel_that_the_service_refuses_stays_owed,
    a_run_that_had_ended_keeps_its_outcome_and_loses_its_approvals,
    an_approval_that_was_cut_short_never_starts_again,
);

async fn the_owner_and_all_who_wait_or_come_later_are_told(store: &Store) {
    let (service, owner) = store.start(endless()).await;
    let waiter = store.client(&service).await;
    let operator = store.client(&service).await;
    let polls = Log::new();
    let log = polls.clone();
    let watched = options()
        .key("k")
        .keep_task_on_error(true)
        .on_status(move |task| log.push(task.status.clone()));
    let owning = spawn_run(&owner, watched);
    until(|| !polls.entries().is_empty()).await;
    let waiting = spawn_run(&waiter, options().key("k"));

    for _ in 0..2 {
        let run = operator.cancel_run("k").await.unwrap();
        assert_eq!((run.state, statuses(&service)), (RunState::Failed, vec!["canceled".into()]));
        assert_kind!(run.failure().unwrap(), Cancelled { by_key: true, .. });
    }
    let error = soon(owning).await.unwrap().unwrap_err();
    assert_kind!(error, Cancelled { by_key: true, .. });
    assert_eq!(error.cleanup(), Cleanup::Confirmed);
    // The first poll that saw the cancel was the last.
    assert_eq!(polls.entries().iter().filter(|status| **status == TaskStatus::CANCELED).count(), 1);
    assert_kind!(soon(waiting).await.unwrap().unwrap_err(), Cancelled { .. });
    assert_kind!(
        operator.run_task(request(), options().key("k")).await.unwrap_err(),
        Cancelled { .. }
    );
    assert_eq!(service.tasks().len(), 1);
}

async fn handlers_that_had_started_finish_and_no_other_starts(store: &Store) {
    let calls = ["a", "b", "c"].map(|id| ToolCall::new(id, "work", json!({})));
    let (service, operator) = store.start(Script::new().calls(calls)).await;
    // Its heartbeat tells it of the cancel while the handlers work.
    let owner = on(&service, store.open().await.takeover_after(300 * TICK)).build().unwrap();
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let journal = store.open().await;
    let run = spawn_run(&owner, keyed(&gated_tool(&started, &proceed)).max_concurrent_calls(2));
    let states = async || -> Vec<_> {
        journal
            .find_runs("k")
            .await
            .unwrap()
            .into_iter()
            .flat_map(|run| run.calls)
            .map(|call| call.state)
            .collect()
    };
    eventually(async || states().await.starts_with(&[CallState::Started, CallState::Started]))
        .await;
    tokio::time::sleep(20 * TICK).await;

    operator.cancel_run("k").await.unwrap();
    tokio::time::sleep(100 * TICK).await;
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
    assert_mentions(journal.erase("k").await.unwrap_err(), &["has not ended"]);
    proceed.cancel();

    assert_kind!(soon(run).await.unwrap().unwrap_err(), Cancelled { .. });
    let done = CallState::Finished(ToolOutput::content("done"));
    assert_eq!(states().await, [done.clone(), done, CallState::Waiting]);
}

async fn a_guard_that_waits_is_ended(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let asked = CancellationToken::new();
    let never = CancellationToken::new();
    let (tool, runs) = work_tool();
    let run = spawn_run(&client, gated_guard(keyed(&tool), &asked, &never));
    asked.cancelled().await;
    client.cancel_run("k").await.unwrap();
    assert_kind!(soon(run).await.unwrap().unwrap_err(), Cancelled { .. });
    assert!(runs.entries().is_empty());
}

async fn a_key_that_is_queued_or_unseen_never_starts(store: &Store) {
    let (service, operator) = store.start(endless()).await;
    let client = on(&service, store.open().await).max_active_tasks(1).build().unwrap();
    let (options, events) = with_events(options());
    let mut runs = Vec::new();
    for key in ["holder", "first", "last"] {
        runs.push(spawn_run(&client, options.clone().key(key)));
        until(|| events.entries().len() == runs.len()).await;
    }
    assert!(matches!(events.entries()[2], Event::Queued { .. }));

    for key in ["last", "first", "unseen"] {
        let run = operator.cancel_run(key).await.unwrap();
        assert_eq!((run.state, run.task_uuid), (RunState::Failed, None));
        let told = if key == "unseen" {
            spawn_run(&client, options.clone().key(key))
        } else {
            runs.pop().unwrap()
        };
        let error = soon(told).await.unwrap().unwrap_err();
        assert_kind!(error, Cancelled { .. });
        assert!(!error.may_have_created_task());
    }
    assert_eq!(statuses(&service), ["running"]);
}

async fn a_cancel_that_the_service_refuses_stays_owed(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    service.inject(Route::CancelTask, repeat(Fault::Status(401)));
    assert_eq!(client.cancel_run("k").await.unwrap().state, RunState::Canceling);
    let error = client.run_task(request(), keyed(&work_tool().0.idempotent())).await.unwrap_err();
    assert_kind!(error, Cancelled { .. });

    service.clear_faults();
    assert_eq!(client.cancel_abandoned_runs().await.unwrap(), 1);
    assert_eq!(
        (store.state_of("k").await, statuses(&service)),
        (vec![RunState::Failed], vec!["canceled".into()])
    );
}

async fn a_run_that_had_ended_keeps_its_outcome_and_loses_its_approvals(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    let run = client.cancel_run("k").await.unwrap();
    assert_eq!(run.task, Some(client.run_task(request(), options().key("k")).await.unwrap()));

    let denied = journal.deferred_call(&id).await.unwrap().unwrap();
    assert_eq!((denied.state, denied.denial_reason.is_some()), (DeferredState::Denied, true));
    let error = client.approve_call(&id, deferring(work_tool().0)).await.unwrap_err();
    assert_kind!(error, AlreadyDecided { was_approved: false, .. });
}

async fn an_approval_that_was_cut_short_never_starts_again(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    drop_in_approval(&client, &id).await;
    client.cancel_run("k").await.unwrap();
    let (tool, runs) = work_tool();
    let again = deferring(tool.idempotent());
    assert_kind!(client.approve_call(&id, again.clone()).await.unwrap_err(), Cancelled { .. });
    client.wait_for_cleanup().await;

    let unknown = journal.unknown_calls().await.unwrap().remove(0);
    journal.resolve_call(&unknown.idempotency_key, Resolution::did_not_happen()).await.unwrap();
    assert_kind!(client.approve_call(&id, again).await.unwrap_err(), AlreadyDecided { .. });
    assert!(runs.entries().is_empty());
}
