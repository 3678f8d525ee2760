//! `erase` removes what a customer's runs stored, and keeps their keys spent.

use std::time::Duration;

use aist_client::testing::Script;
use aist_client::{Client, HandlerResult, Resolution, TaskRequest, Tool, Verdict, text_input};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::journal::store::*;
use crate::support::*;

/// Puts the question into arguments, a deferred call, a result or an error, and the answer.
fn echoing() -> Script {
    Script::new().then(|task| {
        let text = json!({ "text": task.question() });
        Script::new().call("later", text.clone()).call("work", text).reply(task.question())
    })
}

async fn ask(client: &Client, key: String, text: String) -> aist_client::Result<aist_client::Task> {
    let work = Tool::new("work", "", None, |arguments: Value| async move {
        let text = arguments["text"].to_string();
        HandlerResult::Ok(if text.len().is_multiple_of(5) { Err(text) } else { Ok(text) }?)
    });
    let later = Tool::new("later", "", None, |_: Value| async {})
        .guard(|call, _| async { Ok(Verdict::defer("later").with_data(call.arguments)) });
    client
        .run_task(TaskRequest::new(1, [text_input(text)]), options().key(key).tools([work, later]))
        .await
}

fn files_hold(store: &Store, text: &str) -> bool {
    // Through another process: closing the file here would drop this one's locks on it.
    let mut grep = std::process::Command::new("grep");
    grep.args(["-rqF", text]).arg(store.folder.path()).status().unwrap().success()
}

on_both_stores!(
    a_prefix_is_erased_from_every_table_and_no_other_key_is,
    an_erased_key_stays_spent_until_it_is_pruned,
    an_empty_prefix_or_a_run_that_has_not_ended_changes_nothing,
    a_call_in_doubt_loses_its_data_and_stays_listed,
);

async fn a_prefix_is_erased_from_every_table_and_no_other_key_is(store: &Store) {
    let (service, _) = fake(echoing()).await;
    let journal = store.open().await;
    let client = on(&service, journal.clone()).max_active_tasks(5).build().unwrap();
    // More than one batch, in sizes that make pages split, with the two customers side by side.
    let runs = (0..240).map(|n| {
        let (customer, word) = if n % 2 == 0 { ("c_1", "hunter2 ") } else { ("cx1", "public ") };
        ask(&client, format!("{customer}/{n}"), word.repeat(1 + n * 37 % 211))
    });
    assert!(join_all(runs).await.iter().any(Result::is_err));
    assert!(store.is_postgres() || files_hold(store, "hunter2"));

    assert_eq!(
        [journal.erase("c_1/").await.unwrap(), journal.erase("c_1/").await.unwrap()],
        [120, 0]
    );

    let runs = journal.list_runs(None, 999).await.unwrap().runs;
    let deferred = journal.deferred_calls().await.unwrap();
    assert_eq!(
        (runs.len(), runs.iter().filter(|run| run.is_erased).count(), deferred.len()),
        (240, 120, 120)
    );
    let texts = "SELECT COALESCE(task, '') || COALESCE(failure, '') FROM aist_journal_runs
        UNION ALL SELECT tool_call || COALESCE(output, '') FROM aist_journal_calls
        UNION ALL SELECT details FROM aist_journal_deferred";
    let stored = store.texts(texts).await.concat();
    assert!(
        stored.contains("public") && !stored.contains("hunter2") && !files_hold(store, "hunter2")
    );
}

async fn an_erased_key_stays_spent_until_it_is_pruned(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let (tool, runs) = work_tool();
    client.run_task(request(), keyed(&tool)).await.unwrap();
    journal.erase("k").await.unwrap();
    assert_kind!(client.run_task(request(), keyed(&tool)).await.unwrap_err(), Erased { .. });
    assert_eq!((service.tasks().len(), runs.entries().len()), (1, 1));

    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 1);
    client.run_task(request(), keyed(&tool)).await.unwrap();
}

async fn an_empty_prefix_or_a_run_that_has_not_ended_changes_nothing(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    client.run_task(request(), keyed(&work_tool().0).key("k-done")).await.unwrap();
    drop_in_handler(&client, "work", options()).await;
    let before = journal.list_runs(None, 9).await.unwrap();
    for (prefix, cause) in [("", "empty"), ("k", "`k` or its approval has not ended")] {
        assert_mentions(journal.erase(prefix).await.unwrap_err(), &[cause]);
    }
    assert_eq!(journal.list_runs(None, 9).await.unwrap(), before);

    client.cancel_run("k").await.unwrap();
    assert_eq!(journal.erase("k").await.unwrap(), 2);
}

async fn a_call_in_doubt_loses_its_data_and_stays_listed(store: &Store) {
    let script = Script::new()
        .call("work", json!({ "text": "hunter2", "waits": true }))
        .call("Work", json!({ "text": "hunter2" }));
    let (_service, client) = store.start(script).await;
    let journal = store.open().await;
    let failing = Tool::new("work", "", None, |_: Value| async {
        HandlerResult::<()>::Err("hunter2".into())
    });
    let options = keyed(&failing).report_faults_to_model(true).guard(|call, _| async move {
        let waits = call.arguments["waits"] == true;
        Ok(if waits { Verdict::defer("hunter2").with_data("hunter2") } else { Verdict::allow() })
    });
    client.run_task(request(), options.clone()).await.unwrap();
    let id = journal.deferred_calls().await.unwrap().remove(0).id;
    drop_in_approval(&client, &id).await;
    let before = journal.unknown_calls().await.unwrap();

    journal.erase("k").await.unwrap();
    let (tool, runs) = work_tool();
    assert_kind!(
        client.approve_call(&id, keyed(&tool.idempotent())).await.unwrap_err(),
        Erased { .. }
    );
    let after = journal.unknown_calls().await.unwrap();
    assert_eq!((before.len(), after.len(), runs.entries().len()), (2, 2, 0));
    for (before, after) in before.into_iter().zip(after) {
        assert_eq!((&*after.call.name, after.call.arguments), ("work", json!({})));
        assert_eq!((&after.idempotency_key, after.key), (&before.idempotency_key, before.key));
        for _ in 0..2 {
            let found = Resolution::happened("hunter2");
            journal.resolve_call(&after.idempotency_key, found).await.unwrap();
        }
    }
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
    let texts = "SELECT tool_call || COALESCE(output, '') || COALESCE(resolution, '') FROM aist_journal_calls
        UNION ALL SELECT details || COALESCE(output, '') || COALESCE(resolution, '') FROM aist_journal_deferred";
    assert!(
        !store.texts(texts).await.concat().contains("hunter2") && !files_hold(store, "hunter2")
    );
}

#[tokio::test]
async fn what_version_1_left_in_the_files_unused_space_goes_too() {
    let store = Store::sqlite();
    store.execute(include_str!("../../../fixtures/journal-v1.sql")).await;
    let secret = "hunter2 ".repeat(2000);
    store
        .execute(&format!(
            "UPDATE aist_journal_runs SET task = '{secret}' WHERE run_key = 'finished'"
        ))
        .await;
    store.execute("UPDATE aist_journal_runs SET task = NULL WHERE run_key = 'finished'").await;
    assert!(files_hold(&store, "hunter2"));

    let journal = store.open().await;
    journal.erase("finished").await.unwrap();
    assert!(!files_hold(&store, "hunter2") && !files_hold(&store, "sent for approval"));
}

/// Rows that grow make SQLite move them, which leaves copies of some in the unused space of pages.
#[tokio::test]
async fn no_piece_is_left_in_a_small_file_or_in_a_large_one_that_is_compacted() {
    for rows in [3_000, 30_000] {
        let store = Store::sqlite();
        let journal = store.open().await;
        let fill = format!(
            "PRAGMA secure_delete = ON;
             WITH RECURSIVE row(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM row WHERE n < {rows})
             INSERT INTO aist_journal_runs (id, account, run_key, turn, state, epoch, takeover_ms, owned_until,
                 created_at, updated_at, ended_at, task)
             SELECT n, 'default', (n % 2) || '/' || n, 0, 'finished', 0, 0, 0, 0, 0, 0, 'secret' || (n % 2) FROM row;
             UPDATE aist_journal_runs SET task = replace(hex(zeroblob(id * 37 % 61)), '00', task) WHERE id % 3 = 0;
             UPDATE aist_journal_runs SET task = replace(hex(zeroblob(id * 53 % 199)), '00', task) WHERE id % 3 > 0"
        );
        store.execute(&fill).await;
        journal.erase("0/").await.unwrap();
        if rows > 3_000 {
            journal.compact().await.unwrap();
        }
        assert!(files_hold(&store, "secret1") && !files_hold(&store, "secret0"), "{rows}");
    }
}
