//! A journal that a release wrote opens, and its runs can be finished.

use aist_client::Resolution;
use aist_client::journal::DeferredState;
use aist_client::testing::FakeService;

use crate::journal::store::*;
use crate::support::bank::paying_tool;
use crate::support::*;

on_both_stores!(
    version_1_opens_and_its_runs_finish,
    version_2_opens_whole,
    the_later_rows_of_version_2_keep_their_meaning,
    an_approval_that_was_stored_with_its_timeout_is_in_doubt,
);

async fn version_1_opens_and_its_runs_finish(store: &Store) {
    let service = FakeService::start(one_call()).await;
    load_version_1(store, &service).await;
    let client = store.client(&service).await;
    let journal = store.open().await;
    let listed = journal.list_runs(None, 99).await.unwrap().runs;
    let calls: usize = listed.iter().map(|run| run.calls.len()).sum();
    assert_eq!((listed.len(), calls), (8, 3));
    let (tool, runs) = work_tool();
    for (key, expected) in [
        ("creating", "during its create"),
        ("create_lost", "during its create"),
        ("waiting", "done"),
        ("started", "id-started-1-0"),
        ("answered", "done"),
        ("canceling", "after 0 rounds"),
        ("finished", "done"),
        ("failed", "no stock"),
    ] {
        let outcome = client.run_task(request(), keyed(&tool).key(key)).await;
        assert_mentions(outcome.map_or_else(with_causes, |task| task.text()), &[expected]);
    }
    assert_eq!(statuses(&service), ["completed", "canceled", "completed", "canceled"]);
    assert_eq!((service.tasks()[2].outputs()[0].text(), runs.entries().len()), ("stored", 1));

    assert_eq!(store.open().await.deferred_calls().await.unwrap()[0].message, "sent for approval");
    for (id, expected) in [
        ("undecided", "run 2"),
        ("started", "may or may not"),
        ("finished", "stored"),
        ("denied", "denied"),
    ] {
        let outcome = client.approve_call(id, keyed(&tool)).await;
        assert_mentions(
            outcome.map_or_else(with_causes, |output| output.text().into()),
            &[expected],
        );
    }
}

pub(super) fn version_2(store: &Store) -> String {
    let script = include_str!("../../../fixtures/journal-v2.sql");
    if store.is_postgres() {
        script.replace("/* postgres:", "").replace("*/", "")
    } else {
        script.into()
    }
}

async fn version_2_opens_whole(store: &Store) {
    let (service, plain_client) = fake(one_call()).await;
    // The active run has the fixture's sixth task.
    store.execute(&with_live_task(&version_2(store), 6, &plain_client).await).await;
    let client = store.client(&service).await;
    let journal = store.open().await;
    assert_eq!(journal.unknown_calls().await.unwrap()[0].key.as_deref(), Some("timed_out"));

    let (tool, runs) = work_tool();
    for (key, expected) in
        [("finished", "done"), ("erased", "erased"), ("canceled", "cancel"), ("k", "done")]
    {
        let outcome = client.run_task(request(), keyed(&tool).key(key)).await;
        assert_mentions(outcome.map_or_else(with_causes, |task| task.text()), &[expected]);
    }
    assert_eq!((service.tasks()[0].outputs()[0].text(), runs.entries().len()), ("found", 0));

    let deferred = journal.list_deferred_calls(None, None, 9).await.unwrap().calls;
    assert_eq!(deferred[0].denial_reason.as_deref(), Some("too much"));
    assert_eq!(deferred[1].data.as_ref().unwrap()["customer"], 7);
    assert_eq!(client.approve_call(&deferred[1].id, keyed(&tool)).await.unwrap().text(), "run 1");
}

async fn the_later_rows_of_version_2_keep_their_meaning(store: &Store) {
    store.execute(&version_2(store)).await;
    store.execute(include_str!("../../../fixtures/journal-v2-later-rows.sql")).await;
    let journal = store.open().await;

    // The model misspelled its first call, and then repeated it.
    let [first, repeat] =
        journal.find_runs("repeated").await.unwrap().remove(0).calls.try_into().unwrap();
    assert_eq!((&*first.call.name, &first.idempotency_key), ("pay", &repeat.idempotency_key));

    let died = journal.find_runs("died in its create").await.unwrap().remove(0);
    assert!(died.failure().unwrap().may_have_created_task());

    let unknown = journal.unknown_calls().await.unwrap();
    let mut listed: Vec<_> =
        unknown.iter().map(|call| (call.key.as_deref().unwrap(), &*call.call.name)).collect();
    listed.sort_unstable();
    assert_eq!(
        listed,
        [
            ("erased/approval", "work"),
            ("erased/run", "pay"),
            ("repeated", "pay"),
            ("timed_out", "work")
        ]
    );
    for call in &unknown {
        journal.resolve_call(&call.idempotency_key, Resolution::happened("paid")).await.unwrap();
    }
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
}

async fn an_approval_that_was_stored_with_its_timeout_is_in_doubt(store: &Store) {
    store.execute(&version_2(store)).await;
    store.execute(include_str!("../../../fixtures/journal-v2-approvals-in-doubt.sql")).await;
    let (_service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let started = journal.list_deferred_calls(Some(DeferredState::Started), None, 9).await;
    let [timed_out, failed] = started.unwrap().calls.try_into().unwrap();
    assert_eq!((timed_out.state, &timed_out.output), (DeferredState::Started, &None));
    assert_eq!(journal.unknown_calls().await.unwrap().len(), 4);

    let (tool, tries) = paying_tool(&[]);
    let error = client.approve_call(&timed_out.id, deferring(tool.clone())).await.unwrap_err();
    assert_kind!(error, OutcomeUnknown { .. });
    let output = client.approve_call(&timed_out.id, deferring(tool.clone().idempotent())).await;
    assert_eq!(output.unwrap().text(), "receipt");

    journal.resolve_call(&failed.idempotency_key, Resolution::did_not_happen()).await.unwrap();
    assert_eq!(client.approve_call(&failed.id, deferring(tool)).await.unwrap().text(), "receipt");
    assert_eq!(tries.entries(), [timed_out.idempotency_key, failed.idempotency_key]);
    assert_eq!(journal.unknown_calls().await.unwrap().len(), 2);
}
