//! The manual's recipes that touch a side effect repeat none. Each file here is one, word for word.

use aist_client::testing::Script;
use aist_client::{CancellationToken, Tool};
use serde_json::{Value, json};

use super::store::*;
use crate::support::*;

#[test]
fn the_manual_has_exactly_these_recipes() {
    for (page, recipe) in [
        (include_str!("../../../../docs/journal.md"), include_str!("idempotent.rs")),
        (include_str!("../../../../docs/operating.md"), include_str!("next_try.rs")),
        (include_str!("../../../../docs/operating.md"), include_str!("approve.rs")),
        (include_str!("../../../../docs/recipes.md"), include_str!("start_or_resume.rs")),
    ] {
        assert!(page.contains(recipe), "{recipe}");
    }
}

mod idempotent {
    use std::sync::Mutex;

    use super::*;

    include!("idempotent.rs");

    static KEYS_SENT: Mutex<Vec<String>> = Mutex::new(Vec::new());

    /// The first confirmation never arrives.
    async fn bank_refund(key: &str) -> std::io::Result<String> {
        KEYS_SENT.lock().unwrap().push(key.into());
        if KEYS_SENT.lock().unwrap().len() == 1 {
            std::future::pending().await
        } else {
            Ok("paid".into())
        }
    }

    #[tokio::test]
    async fn the_bank_sees_one_key() {
        let store = Store::sqlite();
        let (_service, client) = store.start(Script::new().call("refund", json!({}))).await;
        tokio::select! {
            outcome = client.run_task(request(), keyed(&refund_tool())) => panic!("{outcome:?}"),
            () = until(|| !KEYS_SENT.lock().unwrap().is_empty()) => {}
        }
        client.run_task(request(), keyed(&refund_tool())).await.unwrap();
        let keys = KEYS_SENT.lock().unwrap();
        assert_eq!((keys.len(), &keys[0]), (2, &keys[1]));
    }
}

mod next_try {
    use aist_client::Resolution;

    use super::*;

    include!("next_try.rs");

    #[tokio::test]
    async fn only_what_surely_did_not_happen_runs() {
        for (has_happened, effects) in [(None, 0), (Some(true), 0), (Some(false), 1)] {
            let store = Store::sqlite();
            let (_service, client) =
                store.start(Script::new().call("functions.Work", json!({}))).await;
            let (journal, (tool, runs)) = (store.open().await, work_tool());
            drop_in_handler(&client, "work", options()).await;
            assert_kind!(
                client.run_task(request(), keyed(&tool)).await.unwrap_err(),
                OutcomeUnknown { .. }
            );
            if let Some(has_happened) = has_happened {
                let found = if has_happened {
                    Resolution::happened("done")
                } else {
                    Resolution::did_not_happen()
                };
                let unknown = journal.unknown_calls().await.unwrap().remove(0);
                journal.resolve_call(&unknown.idempotency_key, found).await.unwrap();
            }
            // Each job is delivered twice.
            for _ in 0..2 {
                let options = next_try(&journal, &["k"], keyed(&tool)).await.unwrap().key("k/2");
                client.run_task(request(), options).await.unwrap();
                client.run_task(request(), keyed(&tool)).await.unwrap_err();
            }
            assert_eq!(runs.entries().len(), effects);
        }
    }

    #[tokio::test]
    async fn a_deferred_call_counts_as_done() {
        let (store, (tool, runs)) = (Store::sqlite(), work_tool());
        let (_service, client, journal, _) = defer_one(&store).await;
        let options = next_try(&journal, &["k"], keyed(&tool)).await.unwrap().key("k/2");
        client.run_task(request(), options).await.unwrap();
        assert!(runs.entries().is_empty());
    }
}

mod approve {
    use aist_client::Verdict;
    use aist_client::testing::FakeService;

    use super::*;

    include!("approve.rs");

    /// The first task calls `work`, and any later one repeats its question.
    async fn deferred(store: &Store) -> (FakeService, Client, Journal, DeferredCall, Task) {
        let script = Script::new().then(|task| match task.question().as_str() {
            "Hello" => one_call(),
            news => Script::new().reply(news),
        });
        let ((service, client), journal) = (store.start(script).await, store.open().await);
        let options = deferring(work_tool().0).key("customer-7/0");
        let task = client.run_task(request(), options).await.unwrap();
        let call = journal.deferred_calls().await.unwrap().remove(0);
        (service, client, journal, call, task)
    }

    #[tokio::test]
    async fn a_second_call_with_newer_turns_repeats_nothing_and_an_erasure_leaves_nothing() {
        let (store, (tool, runs)) = (Store::sqlite(), work_tool());
        let (service, client, journal, call, task) = deferred(&store).await;
        for turns in [Vec::new(), Vec::from_iter(task.turn)] {
            let news = approve(&client, &journal, deferring(tool.clone()), &call, turns).await;
            assert_eq!(news.unwrap().text(), "Approved, and done: run 1");
        }
        assert_eq!((runs.entries().len(), service.tasks().len()), (1, 2));

        assert_eq!(journal.erase("customer-7/").await.unwrap(), 2);
        assert!(!json!(journal.list_runs(None, 9).await.unwrap()).to_string().contains("run 1"));
        approve(&client, &journal, deferring(tool), &call, Vec::new()).await.unwrap_err();
        assert_eq!((runs.entries().len(), service.tasks().len()), (1, 2));
    }

    #[tokio::test]
    async fn a_refusal_is_not_told_as_done() {
        let (store, (tool, runs)) = (Store::sqlite(), work_tool());
        let (_service, client, journal, call, _) = deferred(&store).await;
        let closed = deferring(tool).guard(|_, _| async { Ok(Verdict::refuse("it is closed")) });
        let news = approve(&client, &journal, closed, &call, Vec::new()).await.unwrap();
        assert_eq!(news.text(), "Approved, but it ended in an error: it is closed");
        assert!(runs.entries().is_empty());
    }
}

mod start_or_resume {
    use super::*;

    include!("start_or_resume.rs");

    #[tokio::test]
    async fn a_deploy_between_two_rounds_repeats_no_call() {
        let ((service, client), folder) = (fake(two_rounds()).await, tempfile::tempdir().unwrap());
        let (deploy, runs, file) =
            (CancellationToken::new(), Log::new(), folder.path().join("task"));
        let (stop, log) = (deploy.clone(), runs.clone());
        let options = options().tools([Tool::new("work", "", None, move |arguments: Value| {
            log.push(arguments);
            stop.cancel();
            async {}
        })]);
        let first =
            start_or_resume(&client, request(), options.clone().detach_token(deploy), file.clone());
        assert_kind!(first.await.unwrap_err(), Detached { .. });
        start_or_resume(&client, request(), options, file).await.unwrap();
        assert_eq!(
            (runs.entries(), service.tasks().len()),
            (vec![json!({ "n": 1 }), json!({ "n": 2 })], 1)
        );
    }
}
