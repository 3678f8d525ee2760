//! When the journal cannot be written, no handler starts, and a keyed run keeps its task.

use std::sync::Arc;
use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::testing::{Fault, Route};
use aist_client::{CancellationToken, Cleanup, Verdict};

use crate::journal::sabotage::{Link, Relay, Sabotage};
use crate::journal::store::*;
use crate::journal::workers::{Orders, Outcome};
use crate::support::example::example;
use crate::support::*;

on_both_stores!(
    a_write_that_fails_starts_no_handler,
    a_result_that_missed_the_database_is_stored_when_it_is_back,
    a_kept_task_of_a_keyed_run_is_explained_by_its_key,
);

async fn a_write_that_fails_starts_no_handler(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let (tool, runs) = work_tool();
    store.execute("ALTER TABLE aist_journal_calls ADD COLUMN broken BIGINT NOT NULL DEFAULT 0 CHECK (broken = 1)").await;
    for (options, cleanup) in
        [(keyed(&tool), Cleanup::Kept), (options().tools([tool.clone()]), Cleanup::Confirmed)]
    {
        let error = client.run_task(request(), options).await.unwrap_err();
        assert_kind!(error, Journal { .. });
        assert_eq!((error.cleanup(), runs.entries().len()), (cleanup, 0));
    }
    store.execute("ALTER TABLE aist_journal_calls DROP COLUMN broken").await;
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(statuses(&service), ["completed", "canceled"]);
}

#[tokio::test]
async fn a_file_that_is_locked_past_the_wait_gives_a_transient_error() {
    let store = Store::sqlite();
    let (service, _) = fake(one_call()).await;
    let client = on(&service, store.open().await).retry_policy(no_retries()).build().unwrap();
    let (tool, runs) = work_tool();
    let asked = CancellationToken::new();
    let locked = CancellationToken::new();
    let fire = asked.clone();
    let wait = locked.clone();
    let guarded = keyed(&tool).cleanup_timeout(TICK).guard(move |_, _| {
        fire.cancel();
        let wait = wait.clone();
        async move {
            wait.cancelled().await;
            Ok(Verdict::allow())
        }
    });
    let run = spawn_run(&client, guarded);
    asked.cancelled().await;
    let mut lock = store.sqlite_connection(HOUR).await;
    sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut lock).await.unwrap();
    locked.cancel();

    let error = run.await.unwrap().unwrap_err();
    assert_eq!(
        (error.is_transient(), error.cleanup(), runs.entries().len()),
        (true, Cleanup::Kept, 0)
    );
    assert_mentions(error, &["locked"]);
    drop(lock);
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!((service.request_count(Route::CreateTask), runs.entries().len()), (1, 1));
}

async fn a_result_that_missed_the_database_is_stored_when_it_is_back(store: &Store) {
    let (service, fresh) = store.start(one_call()).await;
    let mut sabotage = Sabotage::new(store).await;
    let client = on(&service, sabotage.open().await).retry_policy(no_retries()).build().unwrap();
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let run = spawn_run(&client, keyed(&gated_tool(&started, &proceed)));
    started.cancelled().await;
    sabotage.begin_outage().await;
    proceed.cancel();
    let error = run.await.unwrap().unwrap_err();
    assert_eq!((error.is_transient(), error.cleanup()), (true, Cleanup::Kept));
    client.wait_for_cleanup().await;

    sabotage.end_outage();
    let (tool, runs) = work_tool();
    soon(fresh.run_task(request(), keyed(&tool))).await.unwrap();
    assert_eq!((service.tasks()[0].outputs()[0].text(), runs.entries().len()), ("done", 0));
}

async fn a_kept_task_of_a_keyed_run_is_explained_by_its_key(store: &Store) {
    let (service, _) = fake(one_call()).await;
    let client = on(&service, store.open().await).retry_policy(no_retries()).build().unwrap();
    service.inject(Route::GetTask, [Fault::Status(503)]);
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert_mentions(error, &["holds a slot until", "same key"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_cannot_grow_is_named_with_the_likely_cause() {
    let store = Store::sqlite();
    let (service, _) = fake(two_rounds()).await;
    let _open_elsewhere = store.open().await;
    let orders = Orders::new(&store, &service, "k");
    // A limit on the size of files stands in for a full disk.
    let limited = tokio::process::Command::new("sh")
        .args(["-c", r#"trap '' XFSZ; ulimit -f 8; exec "$@""#, "sh"])
        .arg(example("test_worker").as_std().get_program())
        .arg(serde_json::json!(orders).to_string())
        .output();
    let stderr = String::from_utf8(limited.await.unwrap().stderr).unwrap();
    let told = orders.read::<Outcome>("outcomes").pop().and_then(|outcome| outcome.error);
    assert_mentions(told.unwrap_or(stderr), &["runs.db", "disk may be full", "free some space"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_server_that_takes_no_connections_is_an_outage_but_a_wrong_password_is_not() {
    let store = Store::postgres().await;
    let (service, _) = fake(one_call()).await;
    let relay = Relay::start(&store.location, &Arc::default()).await;
    let client = on(&service, Journal::open(&relay.location).await.unwrap()).build().unwrap();
    for code in ["55000", "XX000"] {
        let started = CancellationToken::new();
        let proceed = CancellationToken::new();
        let run = spawn_run(&client, keyed(&gated_tool(&started, &proceed)).key(code));
        started.cancelled().await;
        relay.set(Link::Refusing(code));
        proceed.cancel();
        tokio::time::sleep(100 * TICK).await;
        relay.set(Link::Up);
        run.await.unwrap().unwrap();
    }
    relay.set(Link::Refusing("28P01"));
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert!(!error.is_transient(), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_an_owner_keeps_its_run_through_the_outage_that_the_manual_gives() {
    let store = Store::postgres().await;
    let (service, _) = fake(one_call()).await;
    let relay = Relay::start(&store.location, &Arc::default()).await;
    let connect =
        async || on(&service, Journal::open(&relay.location).await.unwrap()).build().unwrap();
    let owner = connect().await;
    let rival = connect().await;
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let run = spawn_run(&owner, keyed(&gated_tool(&started, &proceed)));
    started.cancelled().await;
    let waiting = spawn_run(&rival, keyed(&work_tool().0));

    // So long after the owner's last write that only a heartbeat can keep the lease.
    tokio::time::sleep(Duration::from_millis(4500)).await;
    relay.set(Link::Down);
    tokio::time::sleep(Duration::from_secs(26)).await;
    relay.set(Link::Up);
    tokio::time::sleep(Duration::from_secs(4)).await;
    proceed.cancel();
    assert_eq!(run.await.unwrap().unwrap(), waiting.await.unwrap().unwrap());
}
