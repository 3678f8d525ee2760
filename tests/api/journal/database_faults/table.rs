//! Each operation meets a run and a deferred call in every state. It makes only the transitions that the
//! crate's table has, and the table has none that nothing makes.

use std::time::Duration;

use aist_client::{Resolution, Verdict};

use super::history::{self, Changes};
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

/// These take a race or a fault, and have tests of their own.
const MADE_ELSEWHERE: [&str; 6] = [
    "aist_journal_deferred: finished -> started",
    "aist_journal_runs: canceling -> ",
    "aist_journal_runs: finished -> failed",
    "aist_journal_runs:  -> canceling",
    "aist_journal_runs:  -> create_lost",
    "aist_journal_runs: active -> failed",
];

async fn changes_made_by(operation: &str) -> Changes {
    let store = Store::sqlite();
    store.execute(include_str!("../../../fixtures/journal-v1.sql")).await;
    history::start_recording(&store).await;
    let ((service, client), journal) = (store.start(one_call()).await, store.open().await);
    for _ in 0..4 {
        client.create_task(&request()).await.unwrap();
    }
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
            store
                .execute("UPDATE aist_journal_deferred SET is_uncertain = 1 WHERE id = 'finished'")
                .await;
            for _ in ["started", "finished"] {
                journal
                    .resolve_call("id-finished-1-0", Resolution::did_not_happen())
                    .await
                    .unwrap();
            }
        }
        _ => drop(journal.erase("finished").await.unwrap()),
    }
    client.wait_for_cleanup().await;
    history::take(&store).await
}

#[tokio::test]
async fn the_table_has_the_transitions_that_are_made_and_no_others() {
    let mut made: Changes = MADE_ELSEWHERE.map(String::from).into();
    for operation in ["run", "refuse", "resume", "reclaim", "cancel", "resolve", "erase"] {
        made.extend(changes_made_by(operation).await);
    }
    let table = history::in_table();
    assert_eq!(made.symmetric_difference(&table).collect::<Vec<_>>(), [""; 0]);
}
