//! A run's report has the calls that it took over in doubt, and no cost that another caller has counted.

use aist_client::ToolOutcome::{Abandoned, Content, Refused, TimedOut};
use aist_client::testing::Script;
use aist_client::{CancellationToken, Event};
use serde_json::json;

use crate::journal::store::*;
use crate::support::bank::{Try, keys_in_doubt, outcomes, paying_tool};
use crate::support::*;

on_both_stores!(
    a_call_that_was_cut_short_is_in_doubt_until_a_try_returns_content,
    a_timeout_of_an_earlier_owner_is_in_the_report_of_the_last,
    a_replay_adds_its_turn_but_no_call_and_no_cost,
    an_approval_that_fails_reports_its_call,
);

async fn a_call_that_was_cut_short_is_in_doubt_until_a_try_returns_content(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    let (tool, tries) = paying_tool(&[]);
    let task = client.run_task(request(), keyed(&tool.clone().idempotent())).await.unwrap();
    assert_eq!(outcomes(task.report()), [(Abandoned, true), (Content, false)]);
    assert_eq!(task.report().calls()[0].idempotency_key, tries.entries()[0]);
    assert_eq!(task.report().calls_in_doubt().count(), 0);

    let journal = store.open().await;
    journal.forget("k").await.unwrap();
    drop_in_handler(&client, "work", options()).await;
    let error = client.run_task(request(), keyed(&tool)).await.unwrap_err();
    let listed = journal.unknown_calls().await.unwrap().remove(0);
    assert_eq!(keys_in_doubt(error.report()), [listed.idempotency_key]);
}

async fn a_timeout_of_an_earlier_owner_is_in_the_report_of_the_last(store: &Store) {
    let (_service, client) = store.start(one_call().call("work", json!({}))).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    let deploy = CancellationToken::new();
    let leaving = keyed(&tool).detach_token(deploy.clone()).on_event(move |event| {
        if matches!(event, Event::ResultsSent { .. }) {
            deploy.cancel();
        }
    });
    let error = client.run_task(request(), leaving).await.unwrap_err();
    assert_eq!(outcomes(error.report()), [(TimedOut, true)]);

    let task = client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(outcomes(task.report()), [(Abandoned, true), (Refused, true)]);
    assert_eq!(keys_in_doubt(task.report()), tries.entries());
}

async fn a_replay_adds_its_turn_but_no_call_and_no_cost(store: &Store) {
    let (_service, client) = store.start(Script::new().call("work", json!({})).cost(0.5)).await;
    let options = keyed(&work_tool().0);
    let first = client.run_task(request(), options.clone()).await.unwrap();
    let replay = client.run_task(request(), options).await.unwrap();
    assert_eq!((first.report().calls().len(), first.report().cost()), (1, Some(0.5)));
    assert_eq!((replay.report().calls().len(), replay.report().cost()), (0, None));
    assert_eq!(replay.report().turns(), [first.turn.unwrap()]);
}

async fn an_approval_that_fails_reports_its_call(store: &Store) {
    let (_service, client, _, id) = defer_one(store).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    for _ in 0..2 {
        let error = client.approve_call(&id, deferring(tool.clone())).await.unwrap_err();
        assert_eq!(keys_in_doubt(error.report()), tries.entries());
    }
}
