//! A deferred call waits without a slot, and runs at most once when it is approved.

use std::time::Duration;

use aist_client::chat::{ChatOptions, execute};
use aist_client::journal::DeferredState;
use aist_client::testing::Script;
use aist_client::{CancellationToken, ToolContext, ToolOutput, Verdict};
use futures_util::future::join_all;
use serde_json::json;

use crate::journal::store::*;
use crate::support::chat::{asks, call, hello, model, results, says};
use crate::support::*;

on_both_stores!(
    the_same_call_twice_is_one_entry_which_outlasts_pruning,
    an_approval_runs_the_call_once_and_is_final,
    a_denied_call_never_runs_and_another_account_cannot_decide,
    guards_are_asked_again_at_the_approval,
    an_approval_that_was_cut_short_runs_again_only_if_idempotent,
    three_processes_that_approve_at_once_give_one_side_effect,
    a_denial_that_commits_while_the_approvers_guards_run_holds,
    a_deferred_call_keeps_its_data_and_is_found_in_every_state,
    a_guard_sees_the_approval_and_the_key_of_the_run_that_deferred,
    a_guard_that_fails_or_a_missing_tool_decides_nothing,
);

async fn the_same_call_twice_is_one_entry_which_outlasts_pruning(store: &Store) {
    let script = Script::new()
        .call("Work", json!({ "n": 1 }))
        .call("work", json!({ "n": 1 }))
        .call("work", json!({ "n": 2 }));
    let (service, client) = store.start(script).await;
    let (tool, runs) = work_tool();
    let task = client.run_task(request(), deferring(tool).key("k")).await.unwrap();
    assert_eq!(
        service.tasks()[0].outputs(),
        [&ToolOutput::error("sent for approval").with_reason("deferred"); 3]
    );

    let journal = store.open().await;
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 1);
    let [first, _] = journal.deferred_calls().await.unwrap().try_into().unwrap();
    assert_eq!(
        (first.key.as_deref(), first.task_uuid, &*first.call.name, &*first.message),
        (Some("k"), task.uuid, "work", "sent for approval")
    );
    assert!(runs.entries().is_empty());
}

async fn an_approval_runs_the_call_once_and_is_final(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    let (tool, runs) = work_tool();
    assert_kind!(
        client.approve_call(&id, options().report_faults_to_model(true)).await.unwrap_err(),
        MissingToolHandler { .. }
    );
    for _ in 0..2 {
        assert_eq!(
            client.approve_call(&id, deferring(tool.clone())).await.unwrap().text(),
            "run 1"
        );
    }
    assert_eq!(
        (runs.entries(), journal.deferred_calls().await.unwrap()),
        (vec![json!({ "n": 1 })], vec![])
    );
    assert_kind!(
        client.deny_call(&id).await.unwrap_err(),
        AlreadyDecided { was_approved: true, .. }
    );
}

async fn a_denied_call_never_runs_and_another_account_cannot_decide(store: &Store) {
    let (service, client, journal, id) = defer_one(store).await;
    let other = journal.account("other");
    assert!(other.deferred_calls().await.unwrap().is_empty());
    let other = on(&service, other).build().unwrap();
    assert_kind!(other.deny_call(&id).await.unwrap_err(), InvalidInput { .. });
    assert_kind!(
        other.approve_call(&id, deferring(work_tool().0)).await.unwrap_err(),
        InvalidInput { .. }
    );

    for _ in 0..2 {
        client.deny_call(&id).await.unwrap();
    }
    assert_kind!(
        client.approve_call(&id, deferring(work_tool().0)).await.unwrap_err(),
        AlreadyDecided { was_approved: false, .. }
    );
}

async fn guards_are_asked_again_at_the_approval(store: &Store) {
    let (_service, client, _, id) = defer_one(store).await;
    let (tool, runs) = work_tool();
    let changed =
        deferring(tool).guard(|_, _| async { Ok(Verdict::refuse("the order is closed")) });
    assert_eq!(
        (client.approve_call(&id, changed).await.unwrap().reason(), runs.entries().len()),
        (Some("refused"), 0)
    );
}

async fn an_approval_that_was_cut_short_runs_again_only_if_idempotent(store: &Store) {
    let (_service, client, _, id) = defer_one(store).await;
    let (tool, _) = work_tool();
    drop_in_approval(&client, &id).await;
    assert_kind!(
        client.approve_call(&id, deferring(tool.clone())).await.unwrap_err(),
        OutcomeUnknown { .. }
    );
    assert_eq!(
        client.approve_call(&id, deferring(tool.idempotent())).await.unwrap().text(),
        "run 1"
    );
}

async fn three_processes_that_approve_at_once_give_one_side_effect(store: &Store) {
    use crate::journal::workers::{Effect, Orders, Outcome};

    let (service, _, _, id) = defer_one(store).await;
    let orders = Orders {
        approve: Some(id),
        keys: Vec::new(),
        takeover_ms: 30_000,
        work_ms: 500,
        ..Orders::new(store, &service, "default")
    };
    // All three stand just before their approval, and go on together.
    let ready = join_all([0; 3].map(|step| orders.pause_at(step))).await;
    join_all(ready.into_iter().map(|worker| worker.unwrap().finish())).await;
    assert_eq!(orders.read::<Effect>("effects").len(), 1);
    let errors: Vec<_> =
        orders.read::<Outcome>("outcomes").into_iter().map(|told| told.error).collect();
    assert_eq!(errors, [None, None, None]);
}

#[tokio::test]
async fn without_a_journal_deferring_is_a_fault_that_says_why() {
    let (_service, client) = fake(one_call()).await;
    assert_mentions(
        with_causes(client.run_task(request(), deferring(work_tool().0)).await.unwrap_err()),
        &["journal"],
    );

    let (_server, provider) = model([asks(&[call("c", "work", "{}")]), says("Oh.")]).await;
    let options = ChatOptions::new().tools([work_tool().0]);
    let mut conversation = hello();
    let options = options.guard(|_, _| async { Ok(Verdict::defer("later")) });
    let reply = execute(&provider, &mut conversation, options).await.unwrap();
    assert_mentions(&results(&conversation)[0], &["handler_failed"]);
    assert_mentions(reply.report().calls()[0].fault.as_ref().unwrap(), &["journal"]);
}

async fn a_denial_that_commits_while_the_approvers_guards_run_holds(store: &Store) {
    let (_service, client, _, id) = defer_one(store).await;
    let (tool, runs) = work_tool();
    let asked = CancellationToken::new();
    let proceed = CancellationToken::new();
    let approval = client.approve_call(&id, gated_guard(deferring(tool), &asked, &proceed));
    let (approved, denied) = tokio::join!(approval, async {
        asked.cancelled().await;
        let denied = client.deny_call(&id).await;
        proceed.cancel();
        denied
    });
    denied.unwrap();
    assert_kind!(approved.unwrap_err(), AlreadyDecided { was_approved: false, .. });
    assert!(runs.entries().is_empty());
}

async fn a_deferred_call_keeps_its_data_and_is_found_in_every_state(store: &Store) {
    let calls = (0..4).fold(Script::new(), |script, n| script.call("work", json!({ "n": n })));
    let (_service, client) = store.start(calls).await;
    let with_data = keyed(&work_tool().0).guard(|call, _| async move {
        Ok(Verdict::defer("later").with_data(json!({ "customer": call.arguments["n"] })))
    });
    client.run_task(request(), with_data.clone()).await.unwrap();
    let journal = store.open().await;
    let ids: Vec<_> =
        journal.deferred_calls().await.unwrap().into_iter().map(|call| call.id).collect();
    let _ = client.approve_call(&ids[0], with_data).await.unwrap();
    client.deny_call_with_reason(&ids[1], "it's \\ too \0 much").await.unwrap();
    drop_in_approval(&client, &ids[2]).await;

    let states = [
        DeferredState::Finished,
        DeferredState::Denied,
        DeferredState::Started,
        DeferredState::Undecided,
    ];
    for (n, (id, state)) in ids.iter().zip(states).enumerate() {
        let call = journal.deferred_call(id).await.unwrap().unwrap();
        assert_eq!((call.state, &call.data), (state, &Some(json!({ "customer": n }))));
        assert_eq!(call.output, (n == 0).then(|| ToolOutput::content("run 1")));
        assert_eq!(call.denial_reason.as_deref(), (n == 1).then_some("it's \\ too \0 much"));
        assert_eq!(journal.list_deferred_calls(Some(state), None, 9).await.unwrap().calls, [call]);
    }
    let first = journal.list_deferred_calls(None, None, 3).await.unwrap();
    let last = journal.list_deferred_calls(None, first.next.as_deref(), 3).await.unwrap();
    let paged: Vec<_> = first.calls.into_iter().chain(last.calls).map(|call| call.id).collect();
    assert_eq!((paged, last.next), (ids, None));
    assert_eq!(journal.deferred_call("unknown").await.unwrap(), None);
}

async fn a_guard_sees_the_approval_and_the_key_of_the_run_that_deferred(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let seen = Log::new();
    let log = seen.clone();
    let asking = keyed(&work_tool().0).guard(move |_, context: ToolContext| {
        log.push((context.is_approved(), context.key().map(String::from)));
        async { Ok(Verdict::defer("later")) }
    });
    client.run_task(request(), asking.clone()).await.unwrap();
    let id = store.open().await.deferred_calls().await.unwrap().remove(0).id;
    let _ = client.approve_call(id, asking.key("another")).await.unwrap();
    assert_eq!(seen.entries(), [(false, Some("k".into())), (true, Some("k".into()))]);
}

async fn a_guard_that_fails_or_a_missing_tool_decides_nothing(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    let telling = deferring(work_tool().0).report_faults_to_model(true);
    let failing = telling.clone().guard(|_, _| async { Err("the database is down".into()) });
    assert_kind!(client.approve_call(&id, failing).await.unwrap_err(), Handler { .. });
    let lacking = options().on_missing_tool(|_| async { "no such tool" });
    assert_kind!(client.approve_call(&id, lacking).await.unwrap_err(), MissingToolHandler { .. });

    assert_eq!(journal.deferred_calls().await.unwrap().len(), 1);
    assert_eq!(client.approve_call(&id, telling).await.unwrap().text(), "run 1");
}

#[tokio::test]
async fn a_call_that_was_deferred_on_its_way_to_on_missing_tool_is_approved_with_it() {
    let store = Store::sqlite();
    let (_service, client) = store.start(one_call()).await;
    let catch_all = options()
        .on_missing_tool(|_| async { "caught" })
        .guard(|_, _| async { Ok(Verdict::defer("later")) });
    client.run_task(request(), catch_all.clone()).await.unwrap();
    let id = store.open().await.deferred_calls().await.unwrap().remove(0).id;
    assert_eq!(client.approve_call(id, catch_all).await.unwrap().text(), "caught");
}
