//! A key shows whether its run is queued, running or ended, and a replay is told from the run itself.

use std::error::Error as _;

use aist_client::journal::{Journal, RunFilter, RunState};
use aist_client::testing::Script;
use aist_client::{Event, HandlerResult, TaskRequest, Tool, text_input};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::journal::store::*;
use crate::support::*;

/// The keys of all pages of two.
async fn keys(journal: &Journal, filter: RunFilter) -> Vec<String> {
    let mut keys = Vec::new();
    let mut cursor = None;
    loop {
        let page = journal.list_runs_where(&filter, cursor.as_deref(), 2).await.unwrap();
        keys.extend(page.runs.into_iter().filter_map(|run| run.key));
        cursor = page.next;
        if cursor.is_none() {
            return keys;
        }
    }
}

on_both_stores!(
    a_queued_key_is_seen_from_another_process_while_it_waits,
    an_ended_run_has_its_task_or_its_error,
    a_prefix_is_plain_text,
    only_one_caller_of_a_key_gets_a_task_that_is_no_replay,
    a_key_conflict_can_be_told_from_other_invalid_input,
);

async fn a_queued_key_is_seen_from_another_process_while_it_waits(store: &Store) {
    let (service, _) = fake(endless()).await;
    let journal = store.open().await;
    let client = on(&service, store.open().await).max_active_tasks(1).build().unwrap();
    let (options, events) = with_events(options());
    let mut runs = Vec::new();
    for key in ["a/running", "a/first", "b/twice", "b/twice"] {
        runs.push(spawn_run(&client, options.clone().key(key)));
        until(|| events.entries().len() == runs.len()).await;
        tokio::time::sleep(TICK).await;
    }
    // Longer than a place is kept unless it is renewed.
    tokio::time::sleep(250 * TICK).await;

    assert_eq!(store.state_of("b/twice").await, [RunState::Queued]);
    assert_eq!(keys(&journal, RunFilter::new()).await, ["b/twice", "a/first", "a/running"]);
    assert_eq!(
        keys(&journal, RunFilter::new().state(RunState::Queued).key_prefix("a/")).await,
        ["a/first"]
    );
    assert_eq!(keys(&journal, RunFilter::new().state(RunState::Active)).await, ["a/running"]);
    assert_mentions(journal.erase("b/").await.unwrap_err(), &["b/twice", "has not ended"]);

    for run in runs {
        run.abort();
        run.await.unwrap_err();
    }
    client.wait_for_cleanup().await;
    assert_eq!(keys(&journal, RunFilter::new()).await, ["a/running"]);
}

async fn an_ended_run_has_its_task_or_its_error(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let task = client.run_task(request(), keyed(&work_tool().0)).await.unwrap();
    let failing =
        Tool::typed("work", "", |(): ()| async { HandlerResult::<()>::Err("no stock".into()) });
    client.run_task(request(), keyed(&failing).key("failed")).await.unwrap_err();

    let finished = journal.find_runs("k").await.unwrap().remove(0);
    assert_eq!((finished.failure().is_none(), finished.task), (true, Some(task)));
    let failed = journal.find_runs("failed").await.unwrap().remove(0);
    let error = failed.failure().unwrap();
    assert_kind!(error, Handler { tool, .. } if tool == "work");
    assert_eq!((error.source().unwrap().to_string(), &failed.task), ("no stock".into(), &None));
    assert_eq!(json!(failed)["failure"]["kind"], "handler");
}

async fn a_prefix_is_plain_text(store: &Store) {
    let (_service, client) = store.start(Script::new()).await;
    let journal = store.open().await;
    let all =
        ["c_1/a", "c_1/\u{10FFFF}b", "c_1/é", "C_1/a", "cx1/a", "c_10/a", "c%/a", "c\\'/a", "c_1"];
    for key in all {
        client.run_task(request(), options().key(key)).await.unwrap();
    }
    for prefix in ["c_1/", "c_1", "c%", "c\\'", "C", "d", ""] {
        let expected: Vec<_> =
            all.into_iter().rev().filter(|key| key.starts_with(prefix)).collect();
        let filter = RunFilter::new().key_prefix(prefix);
        assert_eq!(keys(&journal, filter.clone().state(RunState::Finished)).await, expected);
        assert_eq!(keys(&journal, filter.state(RunState::Failed)).await, [""; 0]);
    }
    assert_mentions(journal.find_runs("a\0").await.unwrap_err(), &["NUL"]);
}

async fn only_one_caller_of_a_key_gets_a_task_that_is_no_replay(store: &Store) {
    let (service, first) = store.start(Script::new().think(20 * TICK).cost(0.5)).await;
    let second = store.client(&service).await;
    let (options, events) = with_events(options().key("k"));
    let callers =
        [&first, &second, &second].map(|client| client.run_task(request(), options.clone()));
    let mut tasks = try_join_all(callers).await.unwrap();
    tasks.push(first.run_task(request(), options).await.unwrap());

    let costs: Vec<_> =
        tasks.iter().filter(|task| !task.is_replay()).map(aist_client::Task::cost).collect();
    assert_eq!(costs, [Some(0.5)]);
    let events = events.entries();
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Replayed { .. })).count(), 3);
    assert!(events.iter().all(|event| event.key() == Some("k") && json!(event)["key"] == "k"));
}

async fn a_key_conflict_can_be_told_from_other_invalid_input(store: &Store) {
    let (_service, client) = store.start(Script::new()).await;
    client.run_task(request(), options().key("k")).await.unwrap();
    let other = TaskRequest::new(1, [text_input("Bye")]);
    let conflict = client.run_task(other, options().key("k")).await.unwrap_err();
    assert_kind!(conflict, InvalidInput { .. });
    let blank = client.run_task(request(), options().key(" ")).await.unwrap_err();
    assert_eq!((conflict.is_key_conflict(), blank.is_key_conflict()), (true, false));
}
