//! An operator can list, forget and prune runs.

use std::time::Duration;

use aist_client::CancellationToken;
use aist_client::testing::Script;
use serde_json::json;

use crate::journal::sabotage::{Mishap, Sabotage};
use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    pages_show_each_run_once,
    a_key_is_forgotten_only_once_its_run_has_ended,
    pruning_takes_old_runs_that_have_ended_with_their_calls,
    pruning_keeps_an_approved_calls_answer_for_as_long_as_its_run,
    forgetting_a_live_run_names_its_owner,
);

async fn pages_show_each_run_once(store: &Store) {
    let (_service, client) = store.start(Script::new()).await;
    for key in 0..5 {
        client.run_task(request(), options().key(key.to_string())).await.unwrap();
    }
    let journal = store.open().await;
    let mut cursor = None;
    let mut pages = Vec::new();
    while pages.is_empty() || cursor.is_some() {
        let page = journal.list_runs(cursor.as_deref(), 2).await.unwrap();
        assert!(
            page.runs
                .iter()
                .all(|run| run.task_uuid.is_some() && run.ended_at >= Some(run.created_at))
        );
        pages.push(page.runs.into_iter().filter_map(|run| run.key).collect::<String>());
        cursor = page.next;
    }
    assert_eq!(pages, ["43", "21", "0"]);
    assert_kind!(journal.list_runs(Some("two"), 2).await.unwrap_err(), InvalidInput { .. });
}

async fn a_key_is_forgotten_only_once_its_run_has_ended(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let (tool, _) = work_tool();
    drop_in_handler(&client, "work", options()).await;
    assert_mentions(journal.forget("k").await.unwrap_err(), &["has not ended"]);
    client.run_task(request(), keyed(&tool)).await.unwrap_err();
    assert_mentions(
        journal.find_runs("k").await.unwrap().remove(0).error.unwrap(),
        &["may or may not"],
    );

    let unknown = journal.unknown_calls().await.unwrap().remove(0);
    journal
        .resolve_call(&unknown.idempotency_key, aist_client::Resolution::did_not_happen())
        .await
        .unwrap();
    assert!(journal.forget("k").await.unwrap() && !journal.forget("k").await.unwrap());
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(statuses(&service), ["canceled", "completed"]);
}

async fn pruning_takes_old_runs_that_have_ended_with_their_calls(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    drop_in_handler(&client, "work", options()).await;
    for options in [options().key("done"), options()] {
        client.run_task(request(), options.tools([work_tool().0])).await.unwrap();
    }
    let journal = store.open().await;
    assert_eq!(journal.prune(HOUR).await.unwrap() + journal.prune(Duration::MAX).await.unwrap(), 0);
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 2);
    assert_eq!(journal.list_runs(None, 9).await.unwrap().runs[0].key.as_deref(), Some("k"));
    assert_eq!(store.execute("DELETE FROM aist_journal_calls").await, 1);
}

async fn pruning_keeps_an_approved_calls_answer_for_as_long_as_its_run(store: &Store) {
    let script = Script::new().call("work", json!({})).call("stuck", json!({}));
    let (_service, client) = store.start(script).await;
    let journal = store.open().await;
    let options = deferring(work_tool().0);
    drop_in_handler(&client, "stuck", options.clone()).await;
    let id = journal.deferred_calls().await.unwrap().remove(0).id;
    let output = client.approve_call(&id, options.clone()).await.unwrap();

    journal.prune(Duration::ZERO).await.unwrap();
    assert_eq!(client.approve_call(&id, options).await.unwrap(), output);

    client.cancel_run("k").await.unwrap();
    journal.prune(Duration::ZERO).await.unwrap();
    assert_eq!(journal.deferred_call(&id).await.unwrap(), None);
}

async fn forgetting_a_live_run_names_its_owner(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let started = CancellationToken::new();
    let _run = spawn_run(&client, keyed(&stuck_tool("work", &started)));
    started.cancelled().await;
    let refusal = store.open().await.forget("k").await.unwrap_err().to_string();
    assert_mentions(&refusal, &["has not ended", &std::process::id().to_string()]);
    assert!(!refusal.contains("cancel_abandoned_runs"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_forget_that_is_sent_again_spares_the_keys_next_run() {
    for commit in 0.. {
        let store = Store::postgres().await;
        let (tool, runs) = work_tool();
        let (_service, client) = store.start(one_call()).await;
        let mut sabotage = Sabotage::new(&store).await;
        let run = async || client.run_task(request(), keyed(&tool)).await.unwrap();
        run().await;
        let journal = sabotage.open().await;
        sabotage.plan.strike(Mishap::LostReplyThenOutage, commit);
        let mut forgetting = Box::pin(journal.forget("k"));
        if sabotage.plan.struck.run_until_cancelled(&mut forgetting).await.is_some() {
            return assert!(commit > 0);
        }
        // The relay goes down once the commit has been made.
        eventually(async || sabotage.is_down()).await;
        run().await;
        sabotage.end_outage();
        assert!(forgetting.await.unwrap());
        run().await;
        assert_eq!(runs.entries().len(), 2, "at {commit}");
    }
}
