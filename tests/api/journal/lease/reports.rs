//! A run's report has the calls that it took over in doubt, and no cost that another caller has counted.

use aist_client::ToolOutcome::{Abandoned, Content, Refused, TimedOut};
use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Error, Event, Resolution, Task};
use serde_json::json;

use crate::journal::store::*;
use crate::support::bank::{Try, keys_in_doubt, outcomes, paying_tool};
use crate::support::*;

on_both_stores!(
    a_call_that_was_cut_short_is_in_doubt_until_a_try_returns_content,
    a_timeout_of_an_earlier_owner_is_in_the_report_of_the_last,
    a_replay_adds_its_turn_but_no_call_and_no_cost,
    a_replay_has_the_calls_that_are_still_in_doubt,
    a_replayed_typed_run_has_each_doubt_once,
    calls_that_cannot_be_read_do_not_change_a_replay,
    the_cost_of_a_task_that_the_clean_up_finds_completed_is_counted_once,
    a_task_that_completes_as_its_key_is_canceled_is_in_the_error,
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

async fn a_replay_has_the_calls_that_are_still_in_doubt(store: &Store) {
    let script = Script::new().call("functions.Work", json!({ "n": 1 }));
    let (_service, client) = store.start(script).await;
    for (key, mishap) in [("task", Try::TimesOut), ("error", Try::Fails)] {
        let (tool, tries) = paying_tool(&[mishap]);
        let first = client.run_task(request(), keyed(&tool).key(key)).await;
        let replay = async || {
            // With no tools, only the journal knows the tool's name.
            let outcome = client.run_task(request(), options().key(key)).await;
            assert_eq!(outcome.is_ok(), first.is_ok());
            outcome.as_ref().map_or_else(Error::report, Task::report).clone()
        };
        let report = replay().await;
        assert_eq!(keys_in_doubt(&report), tries.entries());
        let call = &report.calls()[0];
        assert_eq!((&*call.tool, &*call.arguments, call.round), ("work", r#"{"n":1}"#, 1));

        let found = Resolution::happened("found");
        store.open().await.resolve_call(&call.idempotency_key, found).await.unwrap();
        assert_eq!(replay().await.calls(), []);
    }
}

async fn a_replayed_typed_run_has_each_doubt_once(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    client.run_typed::<u32>(request(), keyed(&tool).answer_retries(0)).await.unwrap_err();
    client.cancel_run("k").await.unwrap();
    let error = client.run_typed::<u32>(request(), keyed(&tool)).await.unwrap_err();
    assert_kind!(error, Cancelled { .. });
    assert_eq!(outcomes(error.report()), [(Abandoned, true)]);
    assert_eq!(keys_in_doubt(error.report()), tries.entries());
}

async fn calls_that_cannot_be_read_do_not_change_a_replay(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    client.run_task(request(), keyed(&tool)).await.unwrap();
    store.execute("UPDATE aist_journal_calls SET tool_call = 'damaged'").await;
    let replay = client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!((replay.text(), keys_in_doubt(replay.report())), ("done".into(), tries.entries()));
}

async fn the_cost_of_a_task_that_the_clean_up_finds_completed_is_counted_once(store: &Store) {
    let (service, client) = store.start(one_call().cost(0.5)).await;
    let plain = keyed(&work_tool().0);
    let stopped = client.run_task(request(), stopping_after_a_round(plain.clone())).await;
    let replay = client.run_task(request(), plain.clone()).await;
    let costs = [stopped, replay].map(|outcome| outcome.unwrap_err().report().cost());
    assert_eq!(costs, [Some(0.5), None]);

    // If only a read has failed, the task becomes the key's outcome.
    let (plain, reads) = (plain.key("read"), [Fault::None, Fault::Status(400)]);
    service.inject(Route::GetTask, reads);
    let error = client.run_task(request(), plain.clone()).await.unwrap_err();
    let replay = client.run_task(request(), plain).await.unwrap();
    assert_eq!((error.report().cost(), replay.report().cost()), (Some(0.5), None));
}

async fn a_task_that_completes_as_its_key_is_canceled_is_in_the_error(store: &Store) {
    let (service, client) = store.start(Script::new().reply("done").cost(0.5)).await;
    service.inject(Route::GetTask, [Fault::Delay(30 * TICK)]);
    let run = spawn_run(&client, options().key("k"));
    until(|| service.request_count(Route::GetTask) > 0).await;
    store.client(&service).await.cancel_run("k").await.unwrap();
    let outcome = run.await.unwrap();
    let report = outcome.as_ref().map_or_else(Error::report, Task::report);
    assert_eq!((report.turns().len(), report.cost()), (1, Some(0.5)), "{outcome:?}");
}

async fn an_approval_that_fails_reports_its_call(store: &Store) {
    let (_service, client, _, id) = defer_one(store).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    for _ in 0..2 {
        let error = client.approve_call(&id, deferring(tool.clone())).await.unwrap_err();
        assert_eq!(keys_in_doubt(error.report()), tries.entries());
    }
}
