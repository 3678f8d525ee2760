//! After a crash, a tool's `reconcile` settles its call, and the same task goes on.

use aist_client::{HandlerResult, Resolution, Tool, ToolCall, ToolContext, Verdict};

use crate::journal::store::*;
use crate::support::*;

/// `tool`, whose `reconcile` returns `answer`, and the idempotency keys that it was asked about.
fn reconciling(tool: Tool, answer: fn() -> HandlerResult<Resolution>) -> (Tool, Log<String>) {
    let asked = Log::new();
    let log = asked.clone();
    let tool = tool.reconcile(move |call: ToolCall, context: ToolContext| {
        assert_eq!(call.name, "work");
        log.push(context.idempotency_key().into());
        async move { answer() }
    });
    (tool, asked)
}

on_both_stores!(
    a_call_that_happened_gives_its_result_and_does_not_run,
    a_call_that_did_not_happen_runs_with_the_same_key,
    an_error_or_a_panic_leaves_the_outcome_unknown,
    an_approved_call_is_reconciled_too,
    a_guard_that_refuses_a_second_try_does_not_hide_the_first,
);

async fn a_call_that_happened_gives_its_result_and_does_not_run(store: &Store) {
    let (service, client) = store.start(two_rounds()).await;
    drop_in_handler(&client, "work", options()).await;
    let unknown = store.open().await.unknown_calls().await.unwrap().remove(0);
    let (tool, runs) = work_tool();
    let (tool, asked) = reconciling(tool.idempotent(), || Ok(Resolution::happened("receipt 7")));

    client.run_task(request(), keyed(&tool)).await.unwrap();
    let [task] = service.tasks().try_into().unwrap();
    let outputs: Vec<_> = task.outputs().into_iter().map(aist_client::ToolOutput::text).collect();
    assert_eq!((outputs, runs.entries().len()), (vec!["receipt 7", "run 1"], 1));
    assert_eq!(asked.entries(), [unknown.idempotency_key]);
    assert_eq!(store.open().await.unknown_calls().await.unwrap(), []);
}

async fn a_call_that_did_not_happen_runs_with_the_same_key(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    let tool = Tool::typed("work", "", |(): (), context: ToolContext| async move {
        context.idempotency_key().to_owned()
    });
    let (tool, asked) = reconciling(tool, || Ok(Resolution::did_not_happen()));

    client.run_task(request(), keyed(&tool)).await.unwrap();
    let [task] = service.tasks().try_into().unwrap();
    assert_eq!(asked.entries(), [task.outputs()[0].text()]);
}

async fn an_error_or_a_panic_leaves_the_outcome_unknown(store: &Store) {
    let answers: [fn() -> _; 2] =
        [|| Err("the bank is down".into()), || panic!("the bank is down")];
    let (service, _) = fake(one_call()).await;
    for (account, answer) in ["error", "panic"].into_iter().zip(answers) {
        let journal = store.open().await.account(account);
        let client = on(&service, journal.clone()).build().unwrap();
        drop_in_handler(&client, "work", options()).await;
        let (tool, runs) = work_tool();
        let error =
            client.run_task(request(), keyed(&reconciling(tool, answer).0)).await.unwrap_err();
        assert_kind!(error, OutcomeUnknown { .. });
        assert_mentions(with_causes(error), &["the bank is down"]);
        assert_eq!((runs.entries().len(), journal.unknown_calls().await.unwrap().len()), (0, 1));
    }
}

async fn an_approved_call_is_reconciled_too(store: &Store) {
    let (_service, client, _, id) = defer_one(store).await;
    drop_in_approval(&client, &id).await;
    let (tool, runs) = work_tool();
    let (tool, asked) = reconciling(tool, || Ok(Resolution::happened("receipt 7")));
    for _ in 0..2 {
        assert_eq!(
            client.approve_call(&id, deferring(tool.clone())).await.unwrap().text(),
            "receipt 7"
        );
    }
    assert_eq!((asked.entries().len(), runs.entries().len()), (1, 0));
}

async fn a_guard_that_refuses_a_second_try_does_not_hide_the_first(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    let closed =
        keyed(&work_tool().0.idempotent()).guard(|_, _| async { Ok(Verdict::refuse("closed")) });
    client.run_task(request(), closed).await.unwrap();
    assert_mentions(service.tasks()[0].outputs()[0].text(), &["may have had its effect", "closed"]);
    assert_eq!(store.open().await.unknown_calls().await.unwrap().len(), 1);
}
