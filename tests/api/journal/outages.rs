//! When the journal cannot be written, no handler starts, and a keyed run keeps its task.

use aist_client::testing::Route;
use aist_client::{CancellationToken, Cleanup, Verdict};

use super::store::*;
use crate::support::*;

on_both_stores!(a_write_that_fails_starts_no_handler,);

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
    let (store, (service, _)) = (Store::sqlite(), fake(one_call()).await);
    let client = on(&service, store.open().await).retry_policy(no_retries()).build().unwrap();
    let ((tool, runs), asked, locked) =
        (work_tool(), CancellationToken::new(), CancellationToken::new());
    let (fire, wait) = (asked.clone(), locked.clone());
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
