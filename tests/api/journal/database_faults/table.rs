//! Each operation meets runs, calls and deferred calls in every state. It makes only the transitions that
//! the crate's table has, and the table has none that nothing makes.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use aist_client::testing::{FakeService, Fault, Route, Script};
use aist_client::{HandlerResult, Resolution, Tool, Verdict};
use serde_json::{Value, json};

use super::history::{self, Changes};
use crate::journal::sabotage::{Mishap, Sabotage};
use crate::journal::store::*;
use crate::support::*;

const KEYS: [&str; 9] = [
    "creating",
    "create_lost",
    "waiting",
    "started",
    "answered",
    "canceling",
    "finished",
    "failed",
    "unseen",
];
const DEFERRED: [&str; 4] = ["undecided", "started", "finished", "denied"];
const OPERATIONS: [&str; 8] = [
    "run",
    "refuse",
    "resume",
    "reclaim",
    "cancel",
    "resolve",
    "fail to record an owed cancel",
    "erase",
];

async fn changes_made_by(operation: &str) -> Changes {
    let store = Store::sqlite();
    let service = FakeService::start(one_call()).await;
    load_version_1(&store, &service).await;
    history::start_recording(&store).await;
    let client = store.client(&service).await;
    let journal = store.open().await;
    let working = options().tools([work_tool().0]);
    match operation {
        "run" => {
            for key in KEYS {
                let _ = client.run_task(request(), deferring(work_tool().0).key(key)).await;
            }
            for id in DEFERRED {
                let _ = client.approve_call(id, working.clone()).await;
            }
        }
        "refuse" => {
            let refusing = working.guard(|_, _| async { Ok(Verdict::refuse("no")) });
            assert!(client.approve_call("undecided", refusing).await.unwrap().is_error());
        }
        "resume" => drop(client.resume_task("gone", options()).await.unwrap_err()),
        "reclaim" => {
            // The task of the run whose cancel is owed finishes first, and that run has no error of its own.
            service
                .client_builder()
                .build()
                .unwrap()
                .resume_task(&service.tasks()[3].uuid, working)
                .await
                .unwrap();
            store
                .execute("UPDATE aist_journal_runs SET failure = NULL WHERE state = 'canceling'")
                .await;
            client.cancel_abandoned_runs().await.unwrap();
            journal.prune(Duration::ZERO).await.unwrap();
        }
        "cancel" => {
            for key in KEYS {
                client.cancel_run(key).await.unwrap();
            }
        }
        "resolve" => {
            journal.resolve_call("id-finished-1-0", Resolution::did_not_happen()).await.unwrap();
        }
        "fail to record an owed cancel" => {
            let refuse = "CREATE TRIGGER refuse BEFORE UPDATE ON aist_journal_runs
                WHEN NEW.state = 'canceling' BEGIN SELECT RAISE(ABORT, 'refused'); END";
            store.execute(refuse).await;
            let error = client.run_task(request(), options()).await.unwrap_err();
            assert_kind!(error, MissingToolHandler { .. });
        }
        "erase" => drop(journal.erase("finished").await.unwrap()),
        _ => unreachable!("{operation}"),
    }
    client.wait_for_cleanup().await;
    history::take(&store).await
}

/// One call fails and another is cut short. A person decides, the run may go on, and the key is erased.
async fn changes_of_calls_in_doubt(finding: Option<Resolution>, goes_on: bool) -> Changes {
    let store = Store::sqlite();
    history::start_recording(&store).await;
    let script =
        Script::new().call("pay", json!({})).call("work", json!({})).call("pay", json!({}));
    let (_service, client) = store.start(script).await;
    let journal = store.open().await;
    let pay = Tool::new("pay", "", None, |_: Value| async {
        HandlerResult::<String>::Err("no reply".into())
    });
    let paying = options().tools([pay]).report_faults_to_model(true);
    drop_in_handler(&client, "work", paying.clone()).await;

    if let Some(finding) = finding {
        for call in journal.unknown_calls().await.unwrap() {
            journal.resolve_call(&call.idempotency_key, finding.clone()).await.unwrap();
        }
    }
    if goes_on {
        client.run_task(request(), paying.key("k").tools([work_tool().0])).await.unwrap();
    }
    client.cancel_run("k").await.unwrap();
    journal.erase("k").await.unwrap();
    history::take(&store).await
}

/// The run of `k` stands still between its create and the reply, while others work on its task and its key.
async fn changes_during_a_create(is_taken_over: bool) -> Changes {
    let store = Store::sqlite();
    history::start_recording(&store).await;
    let (service, client) = store.start(Script::new().reply("done")).await;
    service.inject(Route::CreateTask, [Fault::Delay(20 * TICK)]);
    let mut run = pin!(client.run_task(request(), options().key("k")));
    poll_fn(|context| {
        if !service.tasks().is_empty() {
            return Poll::Ready(());
        }
        assert!(run.as_mut().poll(context).is_pending());
        Poll::Pending
    })
    .await;

    if is_taken_over {
        store.execute("UPDATE aist_journal_runs SET owner = 'another'").await;
    } else {
        let other = store.client(&service).await;
        other.resume_task(&service.tasks()[0].uuid, options()).await.unwrap();
        other.cancel_run("k").await.unwrap();
    }
    run.await.unwrap_err();
    client.wait_for_cleanup().await;
    history::take(&store).await
}

/// The caller that is to hear of a lost create leaves during its commit number `commit`.
async fn changes_of_a_caller_that_leaves(commit: usize) -> Changes {
    let store = Store::sqlite();
    store.execute(include_str!("../../../fixtures/journal-v1.sql")).await;
    history::start_recording(&store).await;
    let (service, _) = fake(one_call()).await;
    let sabotage = Sabotage::new(&store).await;
    let client = on(&service, sabotage.open().await).build().unwrap();
    sabotage.plan.strike(Mishap::Held, commit);
    let run = client.run_task(request(), options().key("create_lost"));
    sabotage.plan.struck.run_until_cancelled(run).await;
    sabotage.plan.released.cancel();
    client.wait_for_cleanup().await;
    history::take(&store).await
}

#[tokio::test]
async fn the_table_has_the_transitions_that_are_made_and_no_others() {
    let mut made = Changes::new();
    for operation in OPERATIONS {
        made.extend(changes_made_by(operation).await);
    }
    let happened = Resolution::happened("paid");
    for finding in [None, Some(happened), Some(Resolution::did_not_happen())] {
        for goes_on in [false, true] {
            made.extend(changes_of_calls_in_doubt(finding.clone(), goes_on).await);
        }
    }
    for is_taken_over in [false, true] {
        made.extend(changes_during_a_create(is_taken_over).await);
    }
    for commit in 0..3 {
        made.extend(changes_of_a_caller_that_leaves(commit).await);
    }
    let table = history::in_table();
    assert_eq!(made.symmetric_difference(&table).collect::<Vec<_>>(), [""; 0]);
}
