//! One run's locked row, failing cancel or frozen process holds up no other run.

use std::iter::repeat;
use std::time::Duration;

use aist_client::journal::{Journal, RunFilter, RunState};
use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Client, RetryPolicy, RunOptions, ToolCall};
use futures_util::future::{join_all, try_join_all};
use serde_json::json;
use sqlx::PgConnection;

use crate::journal::sabotage::{Mishap, Sabotage};
use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    a_cancel_that_keeps_failing_holds_only_its_own_slot,
    a_round_is_stored_once_however_many_of_its_calls_start_together,
    a_run_that_is_dropped_on_an_idle_runtime_loses_its_lease,
);

async fn run_twelve(client: &Client, options: &RunOptions) {
    let run = |n: u32| client.run_task(request(), options.clone().key(n.to_string()));
    soon(try_join_all((0..12).map(run))).await.unwrap();
}

/// The lock lasts as long as the connection.
pub(super) async fn lock_run(store: &Store, key: &str) -> PgConnection {
    let mut connection = store.postgres_connection().await;
    sqlx::raw_sql("BEGIN").execute(&mut connection).await.unwrap();
    let lock = sqlx::query("SELECT id FROM aist_journal_runs WHERE run_key = $1 FOR UPDATE");
    lock.persistent(false).bind(key).fetch_one(&mut connection).await.unwrap();
    connection
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_only_the_run_whose_row_is_locked_waits() {
    let store = Store::postgres().await;
    let (service, _) = fake(one_call()).await;
    let client = on(&service, store.open().await).max_active_tasks(5).build().unwrap();
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let locked = spawn_run(&client, keyed(&gated_tool(&started, &proceed)));
    started.cancelled().await;
    let lock = lock_run(&store, "k").await;
    proceed.cancel();
    let canceler = client.clone();
    let cancel = tokio::spawn(async move { canceler.cancel_run("k").await });

    run_twelve(&client, &keyed(&work_tool().0)).await;
    assert!(!locked.is_finished() && !cancel.is_finished());

    drop(lock);
    let state = cancel.await.unwrap().unwrap().state;
    assert_eq!(locked.await.unwrap().is_ok(), state == RunState::Finished);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_an_abandoned_run_whose_row_is_locked_holds_up_no_queue() {
    let store = Store::postgres().await;
    let (service, first) = store.start(one_call()).await;
    drop_in_handler(&first, "work", options()).await;
    store.let_leases_expire().await;
    let _lock = lock_run(&store, "k").await;
    let client = on(&service, store.open().await).max_active_tasks(2).build().unwrap();
    run_twelve(&client, &keyed(&work_tool().0)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_process_that_freezes_in_a_transaction_loses_its_locks() {
    let store = Store::postgres().await;
    let (service, _) = fake(one_call()).await;
    let sabotage = Sabotage::new(&store).await;
    let limited = |journal| on(&service, journal).max_active_tasks(5).build().unwrap();
    let frozen = limited(sabotage.open().await);
    // Its first commit is the one that takes a slot, under the account's lock.
    sabotage.plan.strike(Mishap::Held, 0);
    let _run = spawn_run(&frozen, options().key("frozen"));
    sabotage.plan.struck.cancelled().await;
    run_twelve(&limited(store.open().await), &keyed(&work_tool().0)).await;
}

/// Cancels five runs at once, while each of them writes as fast as it can.
pub(super) async fn cancel_busy_runs(owner: &Client, canceler: &Client, name: &str) {
    let (tool, effects) = work_tool();
    let keys = [0, 1, 2, 3, 4].map(|n| format!("{name}/{n}"));
    let runs = keys.each_ref().map(|key| spawn_run(owner, keyed(&tool).key(key)));
    until(|| effects.entries().len() >= 10).await;
    try_join_all(keys.iter().rev().map(|key| canceler.cancel_run(key))).await.unwrap();
    join_all(runs).await;
    owner.wait_for_cleanup().await;
}

pub(super) fn long_round(count: u32, text: &str) -> Script {
    let call = |n: u32| ToolCall::new(n.to_string(), "work", json!({ "n": n, "text": text }));
    Script::new().calls((0..count).map(call))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_cancels_at_once_do_not_deadlock() {
    let store = Store::postgres().await;
    // So that a deadlock is found and counted before any wait for a lock runs out.
    let alter = "ALTER DATABASE {} SET deadlock_timeout = 20";
    store.execute(&alter.replace("{}", &store.database_name())).await;
    let (service, owner) = store.start(long_round(50, "")).await;
    let canceler = store.client(&service).await;
    for round in 0..20 {
        cancel_busy_runs(&owner, &canceler, &round.to_string()).await;
    }
    // A connection reports its counts when it ends.
    store.close_connections().await;
    let count =
        "SELECT CAST(deadlocks AS TEXT) FROM pg_stat_database WHERE datname = current_database()";
    assert_eq!(store.texts(count).await, ["0"]);
}

async fn a_cancel_that_keeps_failing_holds_only_its_own_slot(store: &Store) {
    let (service, _) = fake(one_call()).await;
    service.inject(Route::CancelTask, repeat(Fault::Status(500)));
    let failing = on(&service, store.open().await).retry_policy(no_retries()).build().unwrap();
    failing.run_task(request(), options().key("owed")).await.unwrap_err();

    let journal = store.open().await;
    let patient = RetryPolicy::new().budget(HOUR);
    let client = on(&service, journal.clone()).retry_policy(patient).max_active_tasks(5);
    let client = client.build().unwrap();
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let count_queued = async |journal: &Journal| {
        let queued = RunFilter::new().state(RunState::Queued);
        journal.list_runs_where(&queued, None, 99).await.unwrap().runs.len()
    };
    let waiting = keyed(&gated_tool(&started, &proceed));
    tokio::join!(run_twelve(&client, &waiting), async {
        eventually(async || service.request_count(Route::CancelTask) > 1).await;
        eventually(async || count_queued(&journal).await == 8).await;
        proceed.cancel();
    });
    assert_eq!(store.state_of("owed").await, [RunState::Canceling]);
}

async fn a_round_is_stored_once_however_many_of_its_calls_start_together(store: &Store) {
    let (_service, client) = store.start(long_round(100, "")).await;
    let (tool, effects) = work_tool();
    let count = "INSERT INTO inserts VALUES ('one');";
    let trigger = "CREATE TRIGGER count BEFORE INSERT ON aist_journal_calls FOR EACH ROW";
    store.execute("CREATE TABLE inserts (one TEXT)").await;
    store.execute(&if store.is_postgres() {
        format!(
            "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {count} RETURN NEW; END $$;
             {trigger} EXECUTE FUNCTION note()"
        )
    } else {
        format!("{trigger} BEGIN {count} END")
    }).await;
    client.run_task(request(), keyed(&tool).max_concurrent_calls(100)).await.unwrap();
    assert_eq!(
        (effects.entries().len(), store.texts("SELECT one FROM inserts").await.len()),
        (100, 100)
    );
}

async fn a_run_that_is_dropped_on_an_idle_runtime_loses_its_lease(store: &Store) {
    let (service, other) = store.start(one_call()).await;
    let journal = store.open().await.takeover_after(Duration::from_secs(1));
    let client = on(&service, journal).build().unwrap();
    let drop_run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let started = CancellationToken::new();
        let run = client.run_task(request(), keyed(&stuck_tool("work", &started)));
        runtime.block_on(started.run_until_cancelled(run));
        runtime
    };
    let idle_runtime = tokio::task::spawn_blocking(drop_run).await.unwrap();
    let next = other.run_task(request(), keyed(&work_tool().0.idempotent()));
    let outcome = tokio::time::timeout(Duration::from_secs(30), next).await;
    idle_runtime.shutdown_background();
    outcome.expect("the lease is renewed for ever").unwrap();
}
