//! Neither `prune` nor `forget` takes a call off `unknown_calls`.

use std::time::Duration;

use aist_client::Resolution;
use aist_client::journal::Journal;
use aist_client::testing::Script;
use serde_json::json;

use crate::journal::store::*;
use crate::support::bank::{Try, paying_tool};
use crate::support::*;

on_both_stores!(
    prune_erases_a_run_in_doubt_and_removes_it_once_it_is_resolved,
    prune_erases_an_approval_in_doubt_and_keeps_its_key_spent,
    forget_refuses_and_names_the_call,
);

async fn all_data(journal: &Journal) -> String {
    let runs = journal.list_runs(None, 9).await.unwrap();
    let deferred = journal.list_deferred_calls(None, None, 9).await.unwrap();
    json!([runs, deferred, journal.unknown_calls().await.unwrap()]).to_string()
}

async fn prune_erases_a_run_in_doubt_and_removes_it_once_it_is_resolved(store: &Store) {
    let script = Script::new().call("work", json!({ "card": "s3cret" })).reply("s3cret");
    let (_service, client) = store.start(script).await;
    let journal = store.open().await;
    let (tool, tries) = paying_tool(&[Try::TimesOut, Try::TimesOut]);
    client.run_task(request(), keyed(&tool)).await.unwrap();
    client.run_task(request(), options().tools([tool.clone()])).await.unwrap();
    client.run_task(request(), keyed(&tool).key("settled")).await.unwrap();

    assert_eq!(journal.prune(HOUR).await.unwrap(), 0);
    assert!(journal.list_runs(None, 9).await.unwrap().runs.iter().all(|run| !run.is_erased));
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 1);
    assert_eq!(journal.unknown_calls().await.unwrap().len(), 2);
    assert!(!all_data(&journal).await.contains("s3cret"));
    assert_kind!(client.run_task(request(), keyed(&tool)).await.unwrap_err(), Erased { .. });

    for id in &tries.entries()[..2] {
        journal.resolve_call(id, Resolution::happened("paid")).await.unwrap();
    }
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 2);
}

async fn prune_erases_an_approval_in_doubt_and_keeps_its_key_spent(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    drop_in_approval(&client, &id).await;
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 0);
    let [unknown] = journal.unknown_calls().await.unwrap().try_into().unwrap();
    assert_eq!((&*unknown.call.name, unknown.call.arguments), ("work", json!({})));
    let again = client.run_task(request(), keyed(&work_tool().0)).await;
    assert_kind!(again.unwrap_err(), Erased { .. });

    journal.resolve_call(&unknown.idempotency_key, Resolution::did_not_happen()).await.unwrap();
    assert_eq!(journal.prune(Duration::ZERO).await.unwrap(), 1);
    assert_eq!(journal.deferred_call(&id).await.unwrap(), None);
}

async fn forget_refuses_and_names_the_call(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    drop_in_approval(&client, &id).await;
    let (tool, _) = paying_tool(&[Try::TimesOut]);
    client.run_task(request(), keyed(&tool).key("timed out")).await.unwrap();

    let unknown = journal.unknown_calls().await.unwrap();
    assert_eq!(unknown.len(), 2);
    for call in unknown {
        let key = call.key.unwrap();
        let error = journal.forget(&key).await.unwrap_err();
        assert_kind!(error, InvalidInput { .. });
        assert_mentions(error, &["`work`", &call.idempotency_key, "resolve_call"]);
        journal.resolve_call(&call.idempotency_key, Resolution::happened("paid")).await.unwrap();
        assert!(journal.forget(&key).await.unwrap());
    }
}
