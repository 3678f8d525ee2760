//! What begins during an erasure is left whole, and what is erased is erased whole.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use aist_client::CancellationToken;
use aist_client::journal::DeferredState;
use aist_client::testing::Script;
use serde_json::json;

use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    an_approval_that_begins_at_any_step_is_left_whole,
    a_run_that_begins_at_any_step_is_left_whole,
    a_typed_run_that_asks_again_at_any_step_is_not_reported_as_erased,
    a_denied_call_is_erased_while_another_process_holds_it,
);

/// Lets `work` take some steps, and leaves it unpolled after them. Returns `false` if it has ended.
async fn pause_after(mut steps: u32, mut work: Pin<&mut impl Future>) -> bool {
    let has_paused = poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(_) => Poll::Ready(false),
        Poll::Pending if steps == 0 => Poll::Ready(true),
        Poll::Pending => {
            steps -= 1;
            Poll::Pending
        }
    })
    .await;
    // The transaction that it has just sent goes on by itself.
    tokio::time::sleep(5 * TICK).await;
    has_paused
}

async fn an_approval_that_begins_at_any_step_is_left_whole(store: &Store) {
    let (service, _) = fake(one_call()).await;
    for steps in 0.. {
        let journal = store.open().await.account(steps.to_string());
        let client = on(&service, journal.clone()).build().unwrap();
        client.run_task(request(), deferring(work_tool().0).key("k")).await.unwrap();
        let id = journal.deferred_calls().await.unwrap().remove(0).id;
        let mut erasure = pin!(journal.erase("k"));
        if !pause_after(steps, erasure.as_mut()).await {
            return assert!(steps > 2);
        }
        let started = CancellationToken::new();
        let proceed = CancellationToken::new();
        let mut approval =
            pin!(client.approve_call(&id, deferring(gated_tool(&started, &proceed))));
        // If its call is erased already, it ends at once.
        if started.run_until_cancelled(approval.as_mut()).await.is_none() {
            assert_mentions(erasure.await.unwrap_err(), &["approval", "`k`"]);
            proceed.cancel();
            assert_eq!(approval.await.unwrap().text(), "done");
            let call = journal.deferred_call(&id).await.unwrap();
            assert_eq!(call.map(|call| call.state), Some(DeferredState::Finished), "{steps}");
        }
    }
}

async fn a_denied_call_is_erased_while_another_process_holds_it(store: &Store) {
    let (service, client, journal, id) = defer_one(store).await;
    let asked = CancellationToken::new();
    let proceed = CancellationToken::new();
    let (tool, runs) = work_tool();
    let other = store.client(&service).await;
    let mut approval =
        pin!(other.approve_call(&id, gated_guard(deferring(tool), &asked, &proceed)));
    assert!(asked.run_until_cancelled(approval.as_mut()).await.is_none());

    client.cancel_runs("k").await.unwrap();
    journal.erase("k").await.unwrap();
    assert_eq!(journal.deferred_call(&id).await.unwrap(), None);
    proceed.cancel();
    approval.await.unwrap_err();
    assert!(runs.entries().is_empty());
}

async fn a_run_that_begins_at_any_step_is_left_whole(store: &Store) {
    let (service, _) = fake(one_call()).await;
    for steps in 0.. {
        let journal = store.open().await.account(steps.to_string());
        let client = on(&service, journal.clone()).build().unwrap();
        client.run_task(request(), deferring(work_tool().0).key("k/1")).await.unwrap();
        let mut erasure = pin!(journal.erase("k/"));
        if !pause_after(steps, erasure.as_mut()).await {
            return assert!(steps > 2);
        }
        client.run_task(request(), deferring(work_tool().0).key("k/2")).await.unwrap();
        let count = erasure.await.unwrap();

        // The erasure counts the run if it had ended before the erasure's first look.
        let is_erased = journal.find_runs("k/2").await.unwrap()[0].is_erased;
        let deferred = journal.deferred_calls().await.unwrap().len();
        assert_eq!((is_erased, deferred), (count == 2, usize::from(count == 1)), "{steps}");
    }
}

async fn a_typed_run_that_asks_again_at_any_step_is_not_reported_as_erased(store: &Store) {
    let (service, _) = fake(one_call()).await;
    for steps in 0.. {
        let journal = store.open().await.account(steps.to_string());
        let client = on(&service, journal.clone()).build().unwrap();
        let options = deferring(work_tool().0).key("k");
        let ask =
            |retries| client.run_typed::<u32>(request(), options.clone().answer_retries(retries));
        ask(0).await.unwrap_err();
        let mut erasure = pin!(journal.erase("k"));
        if !pause_after(steps, erasure.as_mut()).await {
            return assert!(steps > 2);
        }
        ask(1).await.unwrap_err();
        if let Err(error) = erasure.await {
            assert_mentions(error, &["`k`", "erase again"]);
            journal.erase("k").await.unwrap();
        }
        assert!(journal.find_runs("k").await.unwrap().iter().all(|run| run.is_erased), "{steps}");
        assert_eq!(journal.deferred_calls().await.unwrap(), []);
    }
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_run_that_ends_inside_a_batch_is_erased_whole_or_not_at_all() {
    let store = Store::postgres().await;
    let (_service, client) = store.start(Script::new().call("work", json!({}))).await;
    for key in ["k/1", "other"] {
        client.run_task(request(), keyed(&work_tool().0).key(key)).await.unwrap();
    }
    // The trigger stands for another process, whose commit the batch's next statement sees.
    let intrude = "CREATE FUNCTION intrude() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE aist_journal_runs SET run_key = 'k/2' WHERE run_key = 'other'; RETURN NULL; END $$;
        CREATE TRIGGER intrude AFTER DELETE ON aist_journal_calls EXECUTE FUNCTION intrude()";
    store.execute(intrude).await;
    store.open().await.erase("k/").await.unwrap();
    let kept = "SELECT run_key FROM aist_journal_runs JOIN aist_journal_calls ON run_id = id WHERE is_erased = 1";
    assert_eq!(store.texts(kept).await, [""; 0]);
}
