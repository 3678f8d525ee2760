//! In a keyed run, the model's repeat of a call in doubt is the same call.

use std::future::pending;

use aist_client::journal::{CallState, Journal};
use aist_client::testing::{FakeService, Script};
use aist_client::{
    CancellationToken, Client, Event, HandlerResult, Resolution, RunOptions, Tool, ToolCall,
    ToolContext, ToolOutput, Verdict,
};
use serde_json::{Value, json};

use super::store::*;
use crate::support::*;

#[derive(Clone, Copy)]
enum Mishap {
    Error,
    Panic,
    Timeout,
}

/// The tool `work`, which meets `mishap` after its first effect, and the idempotency key of each effect.
fn unlucky(mishap: Mishap) -> (Tool, Log<String>) {
    let effects = Log::new();
    let log = effects.clone();
    let tool = Tool::new("work", "", None, move |_: Value, context: ToolContext| {
        log.push(context.idempotency_key().into());
        let is_first = log.entries().len() == 1;
        async move {
            match mishap {
                _ if !is_first => HandlerResult::Ok("receipt"),
                Mishap::Error => Err("the line broke".into()),
                Mishap::Panic => panic!("the line broke"),
                Mishap::Timeout => pending().await,
            }
        }
    });
    (tool.timeout(20 * TICK), effects)
}

fn rounds(count: usize) -> Script {
    (0..count).fold(Script::new(), |script, _| script.call("work", json!({})))
}

fn telling(tool: &Tool) -> RunOptions {
    keyed(tool).report_faults_to_model(true)
}

/// What the model of the latest task has read.
fn told(service: &FakeService) -> Vec<String> {
    service.tasks().pop().unwrap().outputs().iter().map(|output| output.text().into()).collect()
}

async fn unknown_keys(journal: &Journal) -> Vec<String> {
    journal.unknown_calls().await.unwrap().into_iter().map(|call| call.idempotency_key).collect()
}

/// Drops the run at the first event that `is_wanted`.
async fn drop_at(client: &Client, options: RunOptions, is_wanted: fn(&Event) -> bool) {
    let reached = CancellationToken::new();
    let fire = reached.clone();
    let options = options.on_event(move |event| {
        if is_wanted(event) {
            fire.cancel();
        }
    });
    tokio::select! {
        biased;
        () = reached.cancelled() => {}
        outcome = client.run_task(request(), options) => panic!("{outcome:?}"),
    }
    client.wait_for_cleanup().await;
}

on_both_stores!(
    a_fault_is_in_doubt_and_its_repeat_is_refused,
    a_look_up_settles_a_fault_at_its_repeat,
    a_look_up_that_finds_nothing_lets_the_repeat_run_with_the_same_key,
    an_idempotent_tool_gets_the_same_key_until_it_has_answered,
    two_repeats_in_one_round_have_one_effect,
    a_repeat_that_is_cut_short_is_still_the_same_call,
    a_guard_on_a_second_try_settles_nothing,
    a_call_that_did_not_happen_runs_if_its_result_was_not_sent,
    a_repeat_gets_what_a_person_found,
    a_repeat_of_a_deferred_call_stays_deferred,
);

async fn a_fault_is_in_doubt_and_its_repeat_is_refused(store: &Store) {
    let (service, _) = fake(rounds(3)).await;
    for (account, mishap) in [("error", Mishap::Error), ("panic", Mishap::Panic)] {
        let (journal, (tool, effects)) = (store.open().await.account(account), unlucky(mishap));
        let client = on(&service, journal.clone()).build().unwrap();
        client.run_task(request(), telling(&tool)).await.unwrap();
        assert_mentions(&told(&service)[0], &["the line broke", "may have had its effect"]);
        assert_mentions(&told(&service)[2], &["not run again"]);
        assert_eq!(effects.entries().len(), 1);
        assert_eq!(unknown_keys(&journal).await, effects.entries());
    }
}

#[tokio::test]
async fn without_a_key_a_fault_is_told_as_it_is_and_its_repeat_runs() {
    let (store, (tool, effects)) = (Store::sqlite(), unlucky(Mishap::Error));
    let (service, client) = store.start(rounds(2)).await;
    client.run_task(request(), options().tools([tool]).report_faults_to_model(true)).await.unwrap();
    assert_eq!(told(&service), ["the line broke", "receipt"]);
    assert_ne!(effects.entries()[0], effects.entries()[1]);
}

async fn a_look_up_settles_a_fault_at_its_repeat(store: &Store) {
    let ((service, client), (tool, effects)) =
        (store.start(rounds(2)).await, unlucky(Mishap::Error));
    let tool = tool.reconcile(|_, context: ToolContext| async move {
        Ok(Resolution::happened(context.idempotency_key()))
    });
    client.run_task(request(), telling(&tool)).await.unwrap();
    assert_eq!(told(&service)[1..], effects.entries());
    assert_eq!(store.open().await.unknown_calls().await.unwrap(), []);
}

async fn a_look_up_that_finds_nothing_lets_the_repeat_run_with_the_same_key(store: &Store) {
    let ((service, client), (tool, effects)) =
        (store.start(rounds(2)).await, unlucky(Mishap::Timeout));
    let tool = tool.reconcile(|_, _| async { Ok(Resolution::did_not_happen()) });
    client.run_task(request(), keyed(&tool)).await.unwrap();
    let [first, second] = effects.entries().try_into().unwrap();
    assert_eq!((first, &*told(&service)[1]), (second, "receipt"));
    assert_eq!(store.open().await.unknown_calls().await.unwrap(), []);
}

async fn an_idempotent_tool_gets_the_same_key_until_it_has_answered(store: &Store) {
    let ((_service, client), (tool, effects)) =
        (store.start(rounds(3)).await, unlucky(Mishap::Timeout));
    client.run_task(request(), keyed(&tool.idempotent())).await.unwrap();
    let (keys, journal) = (effects.entries(), store.open().await);
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    let stored = journal.find_runs("k").await.unwrap().remove(0).calls;
    assert_eq!(stored.into_iter().map(|call| call.idempotency_key).collect::<Vec<_>>(), keys);
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
}

async fn two_repeats_in_one_round_have_one_effect(store: &Store) {
    let twins = ["a", "b"].map(|id| ToolCall::new(id, "work", json!({})));
    let (_service, client) = store.start(rounds(1).calls(twins)).await;
    for at_once in [1, 2] {
        let (tool, effects) = unlucky(Mishap::Timeout);
        let options = keyed(&tool.idempotent()).max_concurrent_calls(at_once);
        client.run_task(request(), options.key(at_once.to_string())).await.unwrap();
        let [first, second] = effects.entries().try_into().unwrap();
        assert_eq!(first, second);
    }
}

async fn a_repeat_that_is_cut_short_is_still_the_same_call(store: &Store) {
    let ((service, client), journal) = (store.start(rounds(2)).await, store.open().await);
    let (tool, effects) = unlucky(Mishap::Error);
    let sent = |event: &Event| matches!(event, Event::ResultsSent { .. });
    drop_at(&client, telling(&tool), sent).await;
    let started = CancellationToken::new();
    let repeat = client.run_task(request(), keyed(&stuck_tool("work", &started).idempotent()));
    assert!(started.run_until_cancelled(repeat).await.is_none());
    client.wait_for_cleanup().await;
    assert_eq!(unknown_keys(&journal).await, effects.entries());

    journal.resolve_call(&effects.entries()[0], Resolution::happened("found")).await.unwrap();
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!((&*told(&service)[1], effects.entries().len()), ("found", 1));
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
}

async fn a_guard_on_a_second_try_settles_nothing(store: &Store) {
    let verdicts: [fn() -> HandlerResult<Verdict>; 2] =
        [|| Ok(Verdict::defer("not now")), || Err("not now".into())];
    let (service, _) = fake(rounds(1)).await;
    for (account, verdict) in ["defers", "fails"].into_iter().zip(verdicts) {
        let journal = store.open().await.account(account);
        let client = on(&service, journal.clone()).build().unwrap();
        drop_in_handler(&client, "work", options()).await;
        let in_doubt = unknown_keys(&journal).await;
        let guarded =
            telling(&work_tool().0.idempotent()).guard(move |_, _| async move { verdict() });
        client.run_task(request(), guarded).await.unwrap();
        assert_mentions(&told(&service)[0], &["may have had its effect", "not now"]);
        assert_eq!(unknown_keys(&journal).await, in_doubt);
        assert_eq!(journal.deferred_calls().await.unwrap(), []);
    }
}

async fn a_call_that_did_not_happen_runs_if_its_result_was_not_sent(store: &Store) {
    let ((service, client), journal) = (store.start(rounds(1)).await, store.open().await);
    let (tool, effects) = unlucky(Mishap::Timeout);
    drop_at(&client, keyed(&tool), |event| matches!(event, Event::ToolFinished { .. })).await;
    journal.resolve_call(&effects.entries()[0], Resolution::did_not_happen()).await.unwrap();
    assert_eq!(journal.find_runs("k").await.unwrap()[0].calls[0].state, CallState::Waiting);

    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(told(&service), ["receipt"]);
}

#[tokio::test]
async fn a_stale_read_does_not_run_a_call_whose_result_was_sent() {
    use aist_client::testing::{Fault, Route};

    let (store, (tool, effects)) = (Store::sqlite(), unlucky(Mishap::Timeout));
    let ((service, client), journal) = (store.start(rounds(1)).await, store.open().await);
    drop_at(&client, keyed(&tool), |event| matches!(event, Event::ResultsSent { .. })).await;
    journal.resolve_call(&effects.entries()[0], Resolution::did_not_happen()).await.unwrap();
    service.inject(Route::GetTask, [Fault::StaleRead; 2]);
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(effects.entries().len(), 1);
}

async fn a_repeat_gets_what_a_person_found(store: &Store) {
    let ((service, client), journal) = (store.start(rounds(3)).await, store.open().await);
    let (tool, effects) = unlucky(Mishap::Timeout);
    let options = keyed(&tool.idempotent());
    drop_at(&client, options.clone(), |event| matches!(event, Event::ResultsSent { .. })).await;
    let (id, found) = (effects.entries().remove(0), Resolution::happened("found"));
    journal.resolve_call(&id, found.clone()).await.unwrap();

    client.run_task(request(), options).await.unwrap();
    // Once the model has the answer, the same call is a new one.
    assert_eq!(told(&service)[1..], ["found", "receipt"]);
    journal.resolve_call(&id, found).await.unwrap();
}

async fn a_repeat_of_a_deferred_call_stays_deferred(store: &Store) {
    let ((service, client), (tool, runs)) = (store.start(rounds(2)).await, work_tool());
    let relenting = keyed(&tool).guard(|_, context: ToolContext| async move {
        Ok(if context.round() == 1 { Verdict::defer("later") } else { Verdict::allow() })
    });
    client.run_task(request(), relenting.clone()).await.unwrap();
    let deferred = ToolOutput::error("later").with_reason("deferred");
    assert_eq!(service.tasks()[0].outputs(), [&deferred; 2]);

    let [call] = store.open().await.deferred_calls().await.unwrap().try_into().unwrap();
    let _ = client.approve_call(call.id, relenting).await.unwrap();
    assert_eq!(runs.entries().len(), 1);
}
