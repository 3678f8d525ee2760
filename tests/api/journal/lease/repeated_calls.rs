//! The journal stores what is open about a call, so that a repeat is the same call for the next owner too.

use aist_client::journal::{CallState, Journal};
use aist_client::testing::{FakeService, Script};
use aist_client::{
    CancellationToken, Client, Event, HandlerResult, Resolution, RunOptions, Tool, ToolCall,
    ToolContext, ToolOutput, Verdict,
};
use serde_json::json;

use crate::journal::store::*;
use crate::support::bank::{Try, paying_tool};
use crate::support::*;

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
    a_run_with_no_key_follows_the_same_rule,
    a_tool_error_on_a_second_try_leaves_the_call_listed,
    a_call_that_the_model_has_read_as_resolved_can_be_made_again,
    a_respelled_repeat_of_a_deferred_call_needs_no_second_approval,
    a_call_alike_to_a_deferred_one_is_refused_unless_it_is_of_the_same_round,
    the_next_owner_refuses_a_call_that_is_alike_and_says_how_the_first_stands,
);

async fn a_fault_is_in_doubt_and_its_repeat_is_refused(store: &Store) {
    let (service, _) = fake(rounds(3)).await;
    for (account, mishap) in [("error", Try::Fails), ("panic", Try::Panics)] {
        let journal = store.open().await.account(account);
        let (tool, effects) = paying_tool(&[mishap]);
        let client = on(&service, journal.clone()).build().unwrap();
        client.run_task(request(), telling(&tool)).await.unwrap();
        assert_mentions(&told(&service)[0], &["the line broke", "may have had its effect"]);
        assert_mentions(&told(&service)[2], &["not run again"]);
        assert_eq!(effects.entries().len(), 1);
        assert_eq!(unknown_keys(&journal).await, effects.entries());
    }
}

async fn a_run_with_no_key_follows_the_same_rule(store: &Store) {
    let (service, client) = store.start(rounds(2)).await;
    let (tool, effects) = paying_tool(&[Try::Fails]);
    client.run_task(request(), options().tools([tool]).report_faults_to_model(true)).await.unwrap();
    assert_mentions(&told(&service)[1], &["not run again"]);
    assert_eq!(unknown_keys(&store.open().await).await, effects.entries());
}

async fn a_tool_error_on_a_second_try_leaves_the_call_listed(store: &Store) {
    let (_service, client) = store.start(rounds(3)).await;
    let (tool, effects) = paying_tool(&[Try::TimesOut, Try::Declines, Try::Declines]);
    client.run_task(request(), keyed(&tool.idempotent())).await.unwrap();
    let [listed] = unknown_keys(&store.open().await).await.try_into().unwrap();
    assert_eq!(effects.entries(), [&*listed; 3]);
}

async fn a_call_that_the_model_has_read_as_resolved_can_be_made_again(store: &Store) {
    let (service, client) = store.start(rounds(2)).await;
    let (tool, effects) = paying_tool(&[Try::TimesOut]);
    drop_at(&client, keyed(&tool), |event| matches!(event, Event::ToolFinished { .. })).await;
    let found = Resolution::happened("found");
    store.open().await.resolve_call(&effects.entries()[0], found).await.unwrap();

    drop_at(&client, keyed(&tool), |event| matches!(event, Event::ResultsSent { .. })).await;
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(told(&service), ["found", "receipt"]);
}

async fn a_respelled_repeat_of_a_deferred_call_needs_no_second_approval(store: &Store) {
    let script = Script::new()
        .call("work", json!({ "n": 10 }))
        .call("work", json!({ "n": 10.0, "note": null }));
    let (_service, client) = store.start(script).await;
    let schema = json!({ "properties": { "n": { "type": "number" } } });
    let tool = Tool::new("work", "", schema, |_: serde_json::Value| async {});
    client.run_task(request(), deferring(tool)).await.unwrap();
    assert_eq!(store.open().await.deferred_calls().await.unwrap().len(), 1);
}

async fn a_call_alike_to_a_deferred_one_is_refused_unless_it_is_of_the_same_round(store: &Store) {
    let call = |sum: u32| ToolCall::new(sum.to_string(), "work", json!({ "n": 1, "sum": sum }));
    let (service, client) =
        store.start(Script::new().calls([call(1), call(2)]).calls([call(3)])).await;
    let schema = json!({ "properties": { "n": {} } });
    let tool = Tool::new("work", "", schema, |_: serde_json::Value| async {});
    client.run_task(request(), deferring(tool.read_only())).await.unwrap();
    assert_eq!(store.open().await.deferred_calls().await.unwrap().len(), 2);
    assert_eq!(service.tasks()[0].outputs()[2].reason(), Some("refused"));
    assert_mentions(&told(&service)[2], &["stored for approval", "neither run nor stored"]);
}

async fn the_next_owner_refuses_a_call_that_is_alike_and_says_how_the_first_stands(store: &Store) {
    let (service, client) = store.start(rounds(1).call("work", json!({ "note": null }))).await;
    for (is_settled, standing) in [(false, "may have had its effect"), (true, "has succeeded")] {
        let (tool, effects) = paying_tool(&[Try::TimesOut]);
        let options = keyed(&tool.idempotent()).key(standing);
        drop_at(&client, options.clone(), |event| matches!(event, Event::ResultsSent { .. })).await;
        if is_settled {
            let found = Resolution::happened("found");
            store.open().await.resolve_call(&effects.entries()[0], found).await.unwrap();
        }
        store.client(&service).await.run_task(request(), options).await.unwrap();
        assert_mentions(&told(&service)[1], &[standing, "neither run nor stored"]);
        assert_eq!(effects.entries().len(), 1);
    }
}

async fn a_look_up_settles_a_fault_at_its_repeat(store: &Store) {
    let (service, client) = store.start(rounds(2)).await;
    let (tool, effects) = paying_tool(&[Try::Fails]);
    let tool = tool.reconcile(|_, context: ToolContext| async move {
        Ok(Resolution::happened(context.idempotency_key()))
    });
    client.run_task(request(), telling(&tool)).await.unwrap();
    assert_eq!(told(&service)[1..], effects.entries());
    assert_eq!(store.open().await.unknown_calls().await.unwrap(), []);
}

async fn a_look_up_that_finds_nothing_lets_the_repeat_run_with_the_same_key(store: &Store) {
    let (service, client) = store.start(rounds(2)).await;
    let (tool, effects) = paying_tool(&[Try::TimesOut]);
    let tool = tool.reconcile(|_, _| async { Ok(Resolution::did_not_happen()) });
    client.run_task(request(), keyed(&tool)).await.unwrap();
    let [first, second] = effects.entries().try_into().unwrap();
    assert_eq!((first, &*told(&service)[1]), (second, "receipt"));
    assert_eq!(store.open().await.unknown_calls().await.unwrap(), []);
}

async fn an_idempotent_tool_gets_the_same_key_until_it_has_answered(store: &Store) {
    let (_service, client) = store.start(rounds(3)).await;
    let (tool, effects) = paying_tool(&[Try::TimesOut]);
    client.run_task(request(), keyed(&tool.idempotent())).await.unwrap();
    let keys = effects.entries();
    let journal = store.open().await;
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
    let stored = journal.find_runs("k").await.unwrap().remove(0).calls;
    assert_eq!(stored.into_iter().map(|call| call.idempotency_key).collect::<Vec<_>>(), keys);
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
}

async fn two_repeats_in_one_round_have_one_effect(store: &Store) {
    let twins = ["a", "b"].map(|id| ToolCall::new(id, "work", json!({})));
    let (_service, client) = store.start(rounds(1).calls(twins)).await;
    for at_once in [1, 2] {
        let (tool, effects) = paying_tool(&[Try::TimesOut]);
        let options = keyed(&tool.idempotent()).max_concurrent_calls(at_once);
        client.run_task(request(), options.key(at_once.to_string())).await.unwrap();
        let [first, second] = effects.entries().try_into().unwrap();
        assert_eq!(first, second);
    }
}

async fn a_repeat_that_is_cut_short_is_still_the_same_call(store: &Store) {
    let (service, client) = store.start(rounds(2)).await;
    let journal = store.open().await;
    let (tool, effects) = paying_tool(&[Try::Fails]);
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
    let (service, client) = store.start(rounds(1)).await;
    let journal = store.open().await;
    let (tool, effects) = paying_tool(&[Try::TimesOut]);
    drop_at(&client, keyed(&tool), |event| matches!(event, Event::ToolFinished { .. })).await;
    journal.resolve_call(&effects.entries()[0], Resolution::did_not_happen()).await.unwrap();
    assert_eq!(journal.find_runs("k").await.unwrap()[0].calls[0].state, CallState::Waiting);

    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(told(&service), ["receipt"]);
}

#[tokio::test]
async fn a_stale_read_does_not_run_a_call_whose_result_was_sent() {
    use aist_client::testing::{Fault, Route};

    let store = Store::sqlite();
    let (tool, effects) = paying_tool(&[Try::TimesOut]);
    let (service, client) = store.start(rounds(1)).await;
    let journal = store.open().await;
    drop_at(&client, keyed(&tool), |event| matches!(event, Event::ResultsSent { .. })).await;
    journal.resolve_call(&effects.entries()[0], Resolution::did_not_happen()).await.unwrap();
    service.inject(Route::GetTask, [Fault::StaleRead; 2]);
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(effects.entries().len(), 1);
}

async fn a_repeat_gets_what_a_person_found(store: &Store) {
    let (service, client) = store.start(rounds(3)).await;
    let journal = store.open().await;
    let (tool, effects) = paying_tool(&[Try::TimesOut]);
    let options = keyed(&tool.idempotent());
    drop_at(&client, options.clone(), |event| matches!(event, Event::ResultsSent { .. })).await;
    let id = effects.entries().remove(0);
    let found = Resolution::happened("found");
    journal.resolve_call(&id, found.clone()).await.unwrap();

    client.run_task(request(), options).await.unwrap();
    // Once the model has the answer, the same call is a new one.
    assert_eq!(told(&service)[1..], ["found", "receipt"]);
    journal.resolve_call(&id, found).await.unwrap();
}

async fn a_repeat_of_a_deferred_call_stays_deferred(store: &Store) {
    let (service, client) = store.start(rounds(2)).await;
    let (tool, runs) = work_tool();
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
