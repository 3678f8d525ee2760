//! `resume_task` gets ahead of the reply to a keyed create. Its calls belong to the key all the same.

use aist_client::journal::{DeferredState, Journal, RunState};
use aist_client::testing::{FakeService, Fault, Route};
use aist_client::{CancellationToken, Client, Result, RunOptions, Task, TaskStatus, Verdict};
use tokio::task::JoinHandle;

use crate::journal::store::*;
use crate::support::*;

on_both_stores!(
    a_call_that_it_defers_is_denied_and_erased_with_the_key,
    a_cancel_before_the_reply_stops_it,
    a_cancel_before_the_reply_holds_even_if_it_has_finished,
);

type Run = JoinHandle<Result<Task>>;

/// Returns the run of `k`, whose create's reply is late, and a resume of its task that has a record.
async fn resume_early(
    client: &Client,
    service: &FakeService,
    journal: &Journal,
    resuming: RunOptions,
) -> (Run, Run) {
    service.inject(Route::CreateTask, [Fault::Delay(200 * TICK)]);
    let index = service.tasks().len();
    let created = spawn_run(client, options().key("k"));
    let uuid = service.wait_for_status(index, TaskStatus::PENDING).await.unwrap().uuid;
    let client = client.clone();
    let resumed = tokio::spawn(async move { client.resume_task(uuid, resuming).await });
    eventually(async || journal.list_runs(None, 9).await.unwrap().runs.len() == 2).await;
    (created, resumed)
}

async fn has_one_record(journal: &Journal) -> bool {
    journal.list_runs(None, 9).await.unwrap().runs.len() == 1
}

async fn a_call_that_it_defers_is_denied_and_erased_with_the_key(store: &Store) {
    let (service, _) = fake(one_call()).await;
    for defers in ["before the reply", "after the reply"] {
        let journal = store.open().await.account(defers);
        let client = on(&service, journal.clone()).build().unwrap();
        let asked = CancellationToken::new();
        let proceed = CancellationToken::new();
        let deferring = gated_guard(options().tools([work_tool().0]), &asked, &proceed)
            .guard(|_, _| async { Ok(Verdict::defer("later")) });
        let (created, resumed) = resume_early(&client, &service, &journal, deferring).await;
        if defers == "after the reply" {
            eventually(async || has_one_record(&journal).await).await;
        }
        proceed.cancel();
        assert_eq!(created.await.unwrap().unwrap(), resumed.await.unwrap().unwrap());

        client.cancel_run("k").await.unwrap();
        let call = journal.list_deferred_calls(None, None, 9).await.unwrap().calls.remove(0);
        assert_eq!(
            (call.key.as_deref(), call.state),
            (Some("k"), DeferredState::Denied),
            "{defers}"
        );
        journal.erase("k").await.unwrap();
        assert_eq!(journal.deferred_call(&call.id).await.unwrap(), None);
    }
}

async fn a_cancel_before_the_reply_stops_it(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let asked = CancellationToken::new();
    let proceed = CancellationToken::new();
    let (tool, runs) = work_tool();
    let waiting = gated_guard(options().tools([tool]), &asked, &proceed);
    let (created, resumed) = resume_early(&client, &service, &journal, waiting).await;
    client.cancel_run("k").await.unwrap();
    assert_kind!(soon(created).await.unwrap().unwrap_err(), Cancelled { by_key: true, .. });

    proceed.cancel();
    assert_kind!(soon(resumed).await.unwrap().unwrap_err(), Cancelled { by_key: true, .. });
    assert!(runs.entries().is_empty() && has_one_record(&journal).await);
    assert_eq!(statuses(&service), ["canceled"]);
}

async fn a_cancel_before_the_reply_holds_even_if_it_has_finished(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let (created, resumed) =
        resume_early(&client, &service, &journal, deferring(work_tool().0)).await;
    resumed.await.unwrap().unwrap();
    let state = client.cancel_run("k").await.unwrap().state;
    // On a slow machine the reply may have come first.
    assert_eq!(soon(created).await.unwrap().is_ok(), state == RunState::Finished);

    let replay = client.run_task(request(), options().key("k")).await;
    assert_eq!(replay.is_ok(), state == RunState::Finished);
    assert!(has_one_record(&journal).await);
    assert_eq!(journal.deferred_calls().await.unwrap(), []);
}
