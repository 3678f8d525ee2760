//! Seeded sequences of runs, approvals, stops and an operator's calls: on two clients that share a journal, on one
//! with no journal, and in the chat loop. A stand-in bank judges them from outside:
//!
//! 1. Within a key, a run or a chat, nothing is paid twice unless the model was given the first answer, or a
//!    person or a look-up said that it did not happen. Once it has that answer, it can pay again. All tries
//!    under one idempotency key have the same values.
//! 2. With a journal, every payment is in `unknown_calls`, or its answer was stored.
//! 3. Owner, canceler and replay agree. Nothing starts after a cancel or a denial.
//! 4. Only a key or a detach keeps a task, and nothing of an erased prefix can be read.
//! 5. Each payment is either answered or in doubt, in its run's report and in its event.
//! 6. Each receipt has a payment, and a job in which nothing goes wrong pays all that it is asked to.
//! 7. Each task that a run or its clean-up saw completed is in that run's report, and no cost is in two reports.
//!
//! `MIXED_SEQUENCES` sets how many sequences run, and `MIXED_SEED` the seed of the first.

mod bank;
mod clerk;
mod judge;
mod model;
mod plan;
mod reports;
mod shop;
mod world;

use std::env;

use futures_util::{StreamExt, stream};

use super::store::Store;
use plan::Plan;
use world::World;

/// A sequence mostly waits for polls, so several share a core.
const AT_ONCE: usize = 6;

on_both_stores!(every_sequence_keeps_the_promise);

async fn every_sequence_keeps_the_promise(store: &Store) {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = setting("MIXED_SEED", 0);
    let count = setting("MIXED_SEQUENCES", 60);
    let try_seed = async |seed: u64| (seed, play(store, &Plan::draw(seed)).await);
    let outcomes = stream::iter(first..first + count).map(try_seed).buffered(AT_ONCE);
    let mut failures = Vec::new();
    for (seed, outcome) in outcomes.collect::<Vec<_>>().await {
        if let Err(breach) = outcome {
            println!("seed {seed}: {breach}");
            failures.push((seed, breach));
        }
    }
    if let Some((seed, breach)) = failures.first() {
        let (plan, breach) = shorten(store, Plan::draw(*seed), breach.clone()).await;
        panic!("{} of {count} sequences failed. Seed {seed}: {breach}\n{plan}", failures.len());
    }
}

/// Returns the first breach of a rule.
async fn play(store: &Store, plan: &Plan) -> Result<(), String> {
    // An erasure rewrites a SQLite file, so there each sequence has its own.
    let store = if store.is_postgres() { store.clone() } else { Store::sqlite() };
    let mut world = World::new(&store, plan).await;
    for step in &plan.steps {
        world.take(step).await?;
    }
    world.drain().await
}

/// Leaves out each step without which the sequence still fails.
async fn shorten(store: &Store, mut plan: Plan, mut breach: String) -> (Plan, String) {
    for index in (0..plan.steps.len()).rev() {
        let mut shorter = plan.clone();
        shorter.steps.remove(index);
        if let Err(found) = play(store, &shorter).await {
            (plan, breach) = (shorter, found);
        }
    }
    (plan, breach)
}
