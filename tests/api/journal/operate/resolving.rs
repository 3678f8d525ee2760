//! A person finds every unknown outcome in one list, and settles each once.

use aist_client::journal::{DeferredState, Journal};
use aist_client::{CancellationToken, Resolution};

use crate::journal::store::*;
use crate::support::*;

async fn only_unknown(journal: &Journal) -> String {
    let [unknown] = journal.unknown_calls().await.unwrap().try_into().unwrap();
    assert_eq!((&*unknown.call.name, unknown.key.as_deref()), ("work", Some("k")));
    unknown.idempotency_key
}

on_both_stores!(
    a_run_goes_on_with_what_was_found,
    a_resolution_that_cannot_hold_changes_nothing,
    calls_that_timed_out_are_listed,
    an_approval_that_did_not_happen_is_undecided_again,
    a_frozen_owner_cannot_overwrite_a_resolution,
);

async fn a_run_goes_on_with_what_was_found(store: &Store) {
    for (resolution, sent) in
        [(Resolution::happened("receipt"), "receipt"), (Resolution::did_not_happen(), "run 1")]
    {
        let (service, _) = fake(one_call()).await;
        let journal = store.open().await.account(sent);
        let client = on(&service, journal.clone()).build().unwrap();
        drop_in_handler(&client, "work", options()).await;
        let id = only_unknown(&journal).await;
        journal.resolve_call(&id, resolution.clone()).await.unwrap();
        assert_eq!(journal.unknown_calls().await.unwrap(), []);

        client.run_task(request(), keyed(&work_tool().0)).await.unwrap();
        assert_eq!((service.tasks().len(), service.tasks()[0].outputs()[0].text()), (1, sent));
        journal.resolve_call(&id, resolution).await.unwrap();
    }
}

async fn a_resolution_that_cannot_hold_changes_nothing(store: &Store) {
    let (_service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let refusal = async |id: &str, resolution| {
        let before = journal.find_runs("k").await.unwrap().remove(0).calls;
        let error = journal.resolve_call(id, resolution).await.unwrap_err();
        assert_kind!(error, InvalidInput { .. });
        assert_eq!(journal.find_runs("k").await.unwrap().remove(0).calls, before);
        error
    };
    let started = CancellationToken::new();
    let run = spawn_run(&client, keyed(&stuck_tool("work", &started)));
    started.cancelled().await;
    let id = journal.find_runs("k").await.unwrap().remove(0).calls.remove(0).idempotency_key;
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
    assert_mentions(refusal(&id, Resolution::did_not_happen()).await, &["owner is alive"]);
    run.abort();
    run.await.unwrap_err();
    client.wait_for_cleanup().await;

    for wrong in ["", "nothing", "a-1-0", &format!("{id}1")] {
        assert_mentions(refusal(wrong, Resolution::did_not_happen()).await, &["no such call"]);
    }
    let elsewhere =
        journal.clone().account("other").resolve_call(&id, Resolution::did_not_happen()).await;
    assert_mentions(elsewhere.unwrap_err(), &["no such call"]);
    journal.resolve_call(&id, Resolution::happened("receipt")).await.unwrap();
    for other in [Resolution::did_not_happen(), Resolution::happened("another")] {
        assert_mentions(refusal(&id, other).await, &["resolved otherwise"]);
    }
}

async fn calls_that_timed_out_are_listed(store: &Store) {
    let (service, _) = fake(one_call()).await;
    let stuck = stuck_tool("work", &CancellationToken::new());
    for (account, options) in
        [("run", keyed(&stuck).timeout(200 * TICK)), ("tool", keyed(&stuck.timeout(TICK)))]
    {
        let journal = store.open().await.account(account);
        let outcome =
            on(&service, journal.clone()).build().unwrap().run_task(request(), options).await;
        assert_eq!(outcome.is_ok(), account == "tool");
        journal
            .resolve_call(&only_unknown(&journal).await, Resolution::happened("late"))
            .await
            .unwrap();
        assert_eq!(journal.unknown_calls().await.unwrap(), []);
    }
}

async fn an_approval_that_did_not_happen_is_undecided_again(store: &Store) {
    let (_service, client, journal, id) = defer_one(store).await;
    drop_in_approval(&client, &id).await;
    journal
        .resolve_call(&only_unknown(&journal).await, Resolution::did_not_happen())
        .await
        .unwrap();
    assert_eq!(journal.deferred_calls().await.unwrap()[0].id, id);

    // The second approval times out, which leaves the call as unknown as a crash does.
    let slow = stuck_tool("work", &CancellationToken::new()).timeout(TICK);
    assert_kind!(
        client.approve_call(&id, deferring(slow)).await.unwrap_err(),
        OutcomeUnknown { .. }
    );
    client.wait_for_cleanup().await;
    journal
        .resolve_call(&only_unknown(&journal).await, Resolution::happened("receipt"))
        .await
        .unwrap();
    assert_eq!(journal.deferred_call(&id).await.unwrap().unwrap().state, DeferredState::Finished);
    assert_eq!(client.approve_call(&id, options()).await.unwrap().text(), "receipt");
}

async fn a_frozen_owner_cannot_overwrite_a_resolution(store: &Store) {
    let (service, _) = fake(one_call()).await;
    let journal = store.open().await;
    let frozen = on(&service, store.open().await.takeover_after(HOUR)).build().unwrap();
    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let run = spawn_run(&frozen, keyed(&gated_tool(&started, &proceed)));
    started.cancelled().await;
    store.let_leases_expire().await;
    journal
        .resolve_call(&only_unknown(&journal).await, Resolution::happened("receipt"))
        .await
        .unwrap();

    proceed.cancel();
    assert_kind!(run.await.unwrap().unwrap_err(), TakenOver { .. });
    frozen.run_task(request(), options().key("k")).await.unwrap();
    assert_eq!(service.tasks()[0].outputs()[0].text(), "receipt");
}
