//! A worker of an earlier release that is running during a deploy repeats nothing.
//!
//! `TEST_OLD_WORKER` is that release's example `test_worker`; `.ci/with-servers` builds each of them.

use aist_client::testing::{FakeService, Script};
use aist_client::{CancellationToken, HandlerResult, TaskRequest, Tool, text_input};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::journal::store::*;
use crate::journal::workers::{Effect, Orders, Outcome};
use crate::support::*;

fn old_worker() -> Command {
    let mut command = Command::new(std::env::var("TEST_OLD_WORKER").expect("TEST_OLD_WORKER"));
    command.kill_on_drop(true);
    command
}

/// At each step of its run, a new worker opens the journal, which may migrate it, and asks for the same key.
async fn an_old_worker_finishes_its_run(new_store: impl AsyncFn() -> Store) {
    for step in 0.. {
        let (store, service) = (new_store().await, FakeService::start(two_rounds()).await);
        let orders = Orders { takeover_ms: 30_000, ..Orders::new(&store, &service, "k") };
        let Some(old) = orders.pause_as(old_worker(), step).await else {
            return assert!(step > 20);
        };
        let _migrated = store.open().await;
        tokio::join!(orders.spawn().finish(), old.finish());

        orders.assert_promise_kept(&service);
        let errors: Vec<_> =
            orders.read::<Outcome>("outcomes").into_iter().map(|told| told.error).collect();
        assert_eq!(
            (errors, statuses(&service)),
            (vec![None; 2], vec!["completed".into()]),
            "at {step}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the old release: set TEST_OLD_WORKER"]
async fn on_sqlite() {
    an_old_worker_finishes_its_run(async || Store::sqlite()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the old release and a server: set TEST_OLD_WORKER and TEST_POSTGRES_URL"]
async fn on_a_server() {
    an_old_worker_finishes_its_run(Store::postgres).await;
}

#[tokio::test]
#[ignore = "needs the old release: set TEST_OLD_WORKER"]
async fn a_worker_of_schema_1_that_starts_after_the_migration_refuses_the_journal() {
    let (store, service) = (Store::sqlite(), FakeService::start(two_rounds()).await);
    let _migrated = store.open().await;
    let orders = json!(Orders::new(&store, &service, "k")).to_string();
    assert_mentions(example::failure(old_worker().arg(orders)).await, &["version 2", "upgrade"]);
    assert!(service.tasks().is_empty());
}

/// That worker would give the repeat an idempotency key of its own.
#[tokio::test]
#[ignore = "needs the old release: set TEST_OLD_WORKER"]
async fn a_worker_of_schema_2_does_not_take_over_the_repeat_of_a_call_in_doubt() {
    let script = Script::new().call("work", json!({ "n": 1 })).call("work", json!({ "n": 1 }));
    let (store, service) = (Store::sqlite(), FakeService::start(script).await);
    let client = on(&service, store.open().await.account("k")).build().unwrap();
    let is_repeated = CancellationToken::new();
    let fire = is_repeated.clone();
    let tool = Tool::new("work", "", None, move |_: Value, context: aist_client::ToolContext| {
        let fire = fire.clone();
        async move {
            if context.round() == 2 {
                fire.cancel();
                std::future::pending::<()>().await;
            }
            HandlerResult::<()>::Err("the line broke".into())
        }
    });
    let options = keyed(&tool.idempotent()).report_faults_to_model(true);
    is_repeated
        .run_until_cancelled(client.run_task(TaskRequest::new(1, [text_input("k")]), options))
        .await;
    client.wait_for_cleanup().await;

    let orders = Orders { is_idempotent: true, ..Orders::new(&store, &service, "k") };
    orders.spawn_as(old_worker()).finish().await;
    assert!(orders.read::<Effect>("effects").is_empty());
    assert_mentions(orders.read::<Outcome>("outcomes").remove(0).error.unwrap(), &["journal"]);
    orders.spawn().finish().await;
    assert_mentions(&orders.read::<Effect>("effects")[0].idempotency_key, &["-1-0"]);
}
