//! `cancel_run` comes at every step of a run and of an approval in another process. After it has
//! returned, no call is newly marked as started.

use aist_client::journal::{CallState, DeferredState, Journal, RunState};
use aist_client::testing::FakeService;

use crate::journal::store::*;
use crate::journal::workers::{Effect, Orders, Outcome};
use crate::support::*;

on_both_stores!(at_every_step_of_a_run, at_every_step_of_an_approval,);

/// The idempotency keys of the calls that have started, and whether all of them have their results.
async fn started_calls(journal: &Journal) -> (Vec<String>, bool) {
    let runs = journal.list_runs(None, 9).await.unwrap().runs;
    let of_runs = runs.into_iter().flat_map(|run| run.calls).filter_map(|call| match call.state {
        CallState::Started => Some((call.idempotency_key, false)),
        CallState::Finished(output) if !output.is_error() => Some((call.idempotency_key, true)),
        _ => None,
    });
    let deferred = journal.list_deferred_calls(None, None, 9).await.unwrap().calls;
    let approved = deferred.into_iter().filter_map(|call| match call.state {
        DeferredState::Started => Some((call.idempotency_key, false)),
        DeferredState::Finished => Some((call.idempotency_key, true)),
        _ => None,
    });
    let (keys, have_results): (Vec<_>, Vec<_>) = of_runs.chain(approved).unzip();
    (keys, !have_results.contains(&false))
}

/// Returns what the worker was told, or `None` if it finished in fewer steps.
async fn cancel_at(
    store: &Store,
    service: &FakeService,
    orders: &Orders,
    step: u32,
) -> Option<String> {
    let journal = store.open().await.account(&orders.account);
    let worker = Orders { takeover_ms: 30_000, ..orders.clone() }.pause_at(step).await?;
    on(service, journal.clone()).build().unwrap().cancel_run(&orders.account).await.unwrap();
    let (started, _) = started_calls(&journal).await;
    worker.finish().await;

    assert_eq!(started_calls(&journal).await, (started.clone(), true), "at {step}");
    let effects: Vec<_> =
        orders.read::<Effect>("effects").into_iter().map(|effect| effect.idempotency_key).collect();
    assert_eq!(effects, started, "at {step}");
    assert!(service.tasks().iter().all(|task| task.status.is_terminal()), "at {step}");
    let state = journal.find_runs(&orders.account).await.unwrap()[0].state;
    assert!(matches!(state, RunState::Failed | RunState::Finished), "{state:?} at {step}");
    Some(orders.read::<Outcome>("outcomes").remove(0).error.unwrap_or_default())
}

async fn at_every_step_of_a_run(store: &Store) {
    for step in 0.. {
        let service = FakeService::start(two_rounds()).await;
        let orders = Orders::new(store, &service, &step.to_string());
        let Some(told) = cancel_at(store, &service, &orders, step).await else {
            return assert!(step > 20);
        };
        assert_mentions(told, &["cancel_run"]);
    }
}

async fn at_every_step_of_an_approval(store: &Store) {
    let mut endings = String::new();
    for step in 0.. {
        let service = FakeService::start(two_rounds()).await;
        let orders = Orders::new(store, &service, &step.to_string());
        let journal = store.open().await.account(&orders.account);
        let client = on(&service, journal.clone()).build().unwrap();
        client.run_task(request(), deferring(work_tool().0).key(&orders.account)).await.unwrap();
        let id = journal.deferred_calls().await.unwrap().remove(0).id;
        let orders = Orders { approve: Some(id), keys: Vec::new(), ..orders };
        let Some(told) = cancel_at(store, &service, &orders, step).await else { break };
        endings.push(if told.contains("denied") {
            'd'
        } else if told.is_empty() {
            '.'
        } else {
            '!'
        });
    }
    // Denied before the handler's start, and let finish after it.
    assert_eq!(endings, "ddd...");
}
