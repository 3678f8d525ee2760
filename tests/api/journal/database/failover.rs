//! Workers ride out the loss of a primary that has a synchronous standby, and repeat no call.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use aist_client::journal::RunState;
use aist_client::testing::FakeService;

use crate::journal::sabotage::{Link, Relay};
use crate::journal::server::Server;
use crate::journal::store::*;
use crate::journal::workers::{Effect, Orders, Outcome};
use crate::support::*;

const KEYS: usize = 60;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts two servers with .ci/postgres"]
async fn a_failover_of_postgres_repeats_nothing_and_needs_no_new_worker() {
    let primary = Server::start("start", &[]);
    let standby = Server::start("standby", &[&primary.url]);
    let store = primary.store();
    store.execute("ALTER SYSTEM SET synchronous_standby_names = '*'").await;
    store.execute("SELECT pg_reload_conf()").await;
    eventually(async || {
        store.texts("SELECT sync_state FROM pg_stat_replication").await == ["sync"]
    })
    .await;

    let relay = Relay::start(&primary.url, &Arc::default()).await;
    let service = FakeService::start(two_rounds()).await;
    let all = Orders {
        journal: relay.location.clone(),
        keys: (0..KEYS).map(|n| n.to_string()).collect(),
        takeover_ms: 30_000,
        work_ms: 100,
        ..Orders::new(&store, &service, "default")
    };
    let workers = [all.spawn(), all.spawn(), all.spawn()];
    let effects = || all.read::<Effect>("effects").len();
    until(|| effects() >= KEYS / 2).await;

    relay.set(Link::Silent);
    primary.control("crash", &[]).unwrap();
    standby.control("promote", &[]).unwrap();
    // A handler whose start was committed just before the silence may still run.
    tokio::time::sleep(100 * TICK).await;
    let effects_before = effects();
    let promoted = Instant::now();
    assert!(effects_before < 2 * KEYS, "the runs ended before the failover");
    relay.point_at(&standby.url);
    relay.set(Link::Up);
    // It waits as long as the default retry budget.
    until(|| effects() > effects_before).await;
    println!("the next handler started {:.1?} after the relay had switched", promoted.elapsed());

    for worker in workers {
        worker.finish().await;
    }
    all.assert_promise_kept(&service);
    let outcomes: Vec<Outcome> = all.read("outcomes");
    let errors: HashSet<_> = outcomes.iter().filter_map(|outcome| outcome.error.as_ref()).collect();
    assert!(errors.iter().all(|error| error.contains("may or may not")), "{errors:?}");
    let runs = standby.store().open().await.list_runs(None, 1000).await.unwrap().runs;
    let finished = runs.iter().filter(|run| run.state == RunState::Finished).count();
    println!(
        "{finished} of {KEYS} keys finished, {} effects, {} unknown outcomes",
        effects(),
        errors.len()
    );
    assert_eq!((finished + errors.len(), service.tasks().len()), (KEYS, KEYS));
}
