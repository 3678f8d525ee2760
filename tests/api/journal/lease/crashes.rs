//! Workers are killed and frozen at every step of a run, and nothing happens twice.
//!
//! `CRASH_CASES=2000 cargo test --all-features drawn_kills` draws more cases.

use std::time::Duration;

use aist_client::testing::{FakeService, Fault, Route};
use futures_util::{StreamExt, stream};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::journal::store::*;
use crate::journal::workers::{Effect, Orders, Outcome};
use crate::support::*;

/// More than a two-round run has.
const MAX_STEPS: u32 = 40;

async fn case(store: &Store, name: &str) -> (FakeService, Orders) {
    let service = FakeService::start(two_rounds()).await;
    let orders = Orders::new(store, &service, name);
    (service, orders)
}

on_both_stores!(
    a_kill_at_any_step_repeats_nothing,
    a_frozen_owner_that_wakes_after_a_takeover_repeats_nothing,
    drawn_kills_faults_and_rivals_repeat_nothing,
    a_dead_workers_run_with_no_key_is_canceled_for_its_slot,
);

async fn a_kill_at_any_step_repeats_nothing(store: &Store) {
    for is_idempotent in [false, true] {
        let kill_at = async |step| {
            let (service, orders) = case(store, &format!("{is_idempotent}-{step}")).await;
            let orders = Orders { is_idempotent, ..orders };
            orders.pause_at(step).await?.kill().await;
            orders.spawn().finish().await;
            orders.assert_promise_kept(&service);
            let error = orders.read::<Outcome>("outcomes").pop().unwrap().error.unwrap_or_default();
            Some(if error.contains("may or may not") {
                '?'
            } else if error.contains("during its create") {
                'c'
            } else if error.is_empty() {
                '.'
            } else {
                '!'
            })
        };
        let outcomes: Vec<_> = stream::iter(0..MAX_STEPS).map(kill_at).buffered(4).collect().await;
        let outcomes: String = outcomes.into_iter().flatten().collect();
        // Only a kill around the create, or inside a handler that may not repeat, is an error.
        let round = if is_idempotent { ".........." } else { "....??...." };
        assert_eq!(outcomes, format!("cc.{round}{round}.."));
    }
}

async fn a_frozen_owner_that_wakes_after_a_takeover_repeats_nothing(store: &Store) {
    for step in 0..MAX_STEPS {
        let (service, orders) = case(store, &step.to_string()).await;
        let Some(frozen) = orders.pause_at(step).await else { return assert!(step > 20) };
        frozen.freeze_during(store, async { orders.spawn().finish().await }).await;
        frozen.finish().await;
        // A create that was sent after the takeover leaves a cancel that is owed.
        on(&service, store.open().await.account(&orders.account))
            .build()
            .unwrap()
            .cancel_abandoned_runs()
            .await
            .unwrap();
        orders.assert_promise_kept(&service);
        assert!(service.tasks().iter().all(|task| task.status.is_terminal()), "at {step}");
    }
}

async fn drawn_kills_faults_and_rivals_repeat_nothing(store: &Store) {
    let count = std::env::var("CRASH_CASES").map_or(30, |count| count.parse().unwrap());
    let check = async |seed: u64| {
        let mut random = SmallRng::seed_from_u64(seed);
        let (service, orders) = case(store, &format!("seed-{seed}")).await;
        let orders = Orders { is_idempotent: random.random_bool(0.3), ..orders };
        let faults = [
            Fault::None,
            Fault::None,
            Fault::LostRequest,
            Fault::LostReply,
            Fault::Status(429),
            Fault::Status(503),
            Fault::Delay(3 * TICK),
        ];
        for (route, most) in [
            (Route::CreateTask, 1),
            (Route::GetTask, 6),
            (Route::SubmitToolResults, 3),
            (Route::CancelTask, 2),
        ] {
            let count = random.random_range(0..=most);
            service.inject(
                route,
                (0..count).map(|_| *faults.choose(&mut random).unwrap()).collect::<Vec<_>>(),
            );
        }
        service.inject(Route::GetTask, vec![Fault::StaleRead; random.random_range(0..=3)]);
        let steps: [[u32; 2]; 2] = random.random();
        let rival = async |steps: [u32; 2]| {
            for step in steps {
                if let Some(worker) = orders.pause_at(step % 25).await {
                    worker.kill().await;
                }
            }
            orders.spawn().finish().await;
        };
        tokio::join!(rival(steps[0]), rival(steps[1]));
        orders.assert_promise_kept(&service);
        // A run may only fail where a kill or a fault hit its create or its handler.
        let outcomes: Vec<Outcome> = orders.read("outcomes");
        let is_excused = |outcome: &Outcome| match &outcome.error {
            Some(error) if error.contains("may or may not") => !orders.is_idempotent,
            Some(_) => outcome.is_unnamed_task,
            None => statuses(&service).contains(&"completed".into()),
        };
        assert!(outcomes.iter().all(is_excused), "seed {seed}: {outcomes:?}");
        outcomes.iter().any(|outcome| outcome.error.is_none())
    };
    let finished: Vec<_> = stream::iter(0..count).map(check).buffer_unordered(4).collect().await;
    assert!(
        finished.iter().filter(|is_done| **is_done).count() * 2 >= finished.len(),
        "{finished:?}"
    );
}

async fn a_dead_workers_run_with_no_key_is_canceled_for_its_slot(store: &Store) {
    let (service, orders) = case(store, "unkeyed").await;
    orders.pause_at(8).await.unwrap().kill().await;
    assert_eq!(orders.read::<Effect>("effects").len(), 1);
    let journal = store.open().await.account("unkeyed").abandon_after(Duration::MAX);
    on(&service, journal)
        .max_active_tasks(1)
        .build()
        .unwrap()
        .run_task(request(), options().tools([work_tool().0]))
        .await
        .unwrap();
    assert_eq!(statuses(&service), ["canceled", "completed"]);
}
