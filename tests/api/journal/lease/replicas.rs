//! Many workers take the same keys through five slots, while they and the database are killed.
//!
//! `REPLICA_RUNS=2000 REPLICAS=8` makes it a soak. The tests named `restart` stop the server that
//! the other tests use, so run them alone, with `TEST_POSTGRES_RESTART` as the command that does it.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::time::Duration;

use aist_client::journal::{Journal, RunState};
use aist_client::testing::{FakeService, Route};
use aist_client::{Client, Tool};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tokio::process::Command;
use tokio::time::sleep;

use crate::journal::store::*;
use crate::journal::workers::{Effect, Orders, Outcome, Worker};
use crate::support::*;

struct Fleet {
    service: FakeService,
    all: Orders,
    workers: Vec<Worker>,
    /// The tasks that the journal did not know at the last look.
    strays: HashSet<String>,
}

impl Fleet {
    async fn start(store: &Store, takeover_ms: u64) -> Self {
        let size = |name, default| env::var(name).map_or(default, |size| size.parse().unwrap());
        let service = FakeService::start(two_rounds()).await;
        let keys = (0..size("REPLICA_RUNS", 120)).map(|n: usize| n.to_string()).collect();
        let all =
            Orders { keys, takeover_ms, work_ms: 100, ..Orders::new(store, &service, "default") };
        let mut fleet = Self { service, all, workers: Vec::new(), strays: HashSet::new() };
        let count = size("REPLICAS", 3);
        fleet.workers = (0..count).map(|index| fleet.worker(index, count)).collect();
        fleet
    }

    /// Each key is offered to two workers, and again to one that restarts before it has an outcome.
    fn worker(&self, index: usize, count: usize) -> Worker {
        let done = self.done();
        let is_offered = |n: usize| n % count == index || (n + 1) % count == index;
        let keys = self
            .all
            .keys
            .iter()
            .enumerate()
            .filter(|(n, key)| is_offered(*n) && !done.contains(*key));
        Orders { keys: keys.map(|(_, key)| key.clone()).collect(), ..self.all.clone() }.spawn()
    }

    fn done(&self) -> HashSet<String> {
        self.all.read::<Outcome>("outcomes").into_iter().map(|outcome| outcome.key).collect()
    }

    /// As an operator would: a task whose create was cut short fills one of the service's slots.
    async fn cancel_strays(&mut self, store: &Store, client: &Client) {
        let mut strays = HashSet::new();
        for task in self.service.tasks().into_iter().filter(|task| !task.status.is_terminal()) {
            let uuid = task.uuid;
            if store
                .execute(&format!(
                    "UPDATE aist_journal_runs SET turn = turn WHERE task_uuid = '{uuid}'"
                ))
                .await
                > 0
            {
                continue;
            }
            if self.strays.contains(&uuid) {
                client.cancel_task(&uuid, "stray").await.unwrap();
            }
            strays.insert(uuid);
        }
        self.strays = strays;
    }

    async fn finish(self, journal: &Journal) -> FakeService {
        for worker in self.workers {
            worker.finish().await;
        }
        let outcomes: Vec<Outcome> = self.all.read("outcomes");
        let mut endings = BTreeMap::<_, HashSet<_>>::new();
        for Outcome { key, error, .. } in &outcomes {
            let known = |error: &String| {
                ["may or may not", "during its create"]
                    .into_iter()
                    .find(|words| error.contains(words))
                    .expect(error)
            };
            endings.entry(error.as_ref().map_or("finished", known)).or_default().insert(key);
        }
        for key in &self.all.keys {
            assert!(
                journal
                    .find_runs(key)
                    .await
                    .unwrap()
                    .iter()
                    .all(|run| matches!(run.state, RunState::Finished | RunState::Failed)),
                "{key}"
            );
        }
        let endings: Vec<_> = endings.iter().map(|(ending, keys)| (ending, keys.len())).collect();
        let tasks = self.service.tasks().len();
        let effects = self.all.read::<Effect>("effects").len();
        println!("{tasks} tasks, {effects} effects, keys by ending: {endings:?}");
        self.all.assert_promise_kept(&self.service);
        self.service
    }
}

async fn restart_postgres() {
    let restart = env::var("TEST_POSTGRES_RESTART").expect("TEST_POSTGRES_RESTART");
    assert!(Command::new("sh").args(["-c", &restart]).status().await.unwrap().success());
}

async fn kill_a_worker_every_second(store: &Store, restarts: usize) {
    let mut fleet = Fleet::start(store, 1500).await;
    let mut random = SmallRng::seed_from_u64(1);
    let client = fleet.service.client_builder().build().unwrap();
    let total = fleet.all.keys.len();
    let mut kills = 0;
    let mut restarted = 0;
    while fleet.done().len() < total {
        assert!(kills < 100 + total, "the workers are stuck");
        sleep(Duration::from_secs(1)).await;
        let count = fleet.workers.len();
        let index = random.random_range(0..fleet.workers.len());
        fleet.workers.remove(index).kill().await;
        if restarted < restarts && fleet.done().len() > total * (restarted + 1) / (restarts + 2) {
            let started = "SELECT CAST(pg_postmaster_start_time() AS TEXT)";
            let before = store.texts(started).await;
            restart_postgres().await;
            assert_ne!(store.texts(started).await, before, "the command restarted nothing");
            restarted += 1;
        }
        fleet.workers.insert(index, fleet.worker(index, count));
        fleet.cancel_strays(store, &client).await;
        kills += 1;
    }
    println!("{kills} kills, {restarted} restarts of the database");
    assert_eq!(restarted, restarts, "the runs ended before the restarts");
    // A key that was told of a lost create can be under way again, in a worker that was killed.
    fleet.workers.push(fleet.all.spawn());
    fleet.finish(&store.open().await).await;
}

on_both_stores!(with_no_kills_the_service_refuses_nothing, kills_repeat_nothing_and_every_run_ends,);

async fn with_no_kills_the_service_refuses_nothing(store: &Store) {
    let fleet = Fleet::start(store, 30_000).await;
    let total = fleet.all.keys.len();
    let service = fleet.finish(&store.open().await).await;
    assert_eq!(service.request_count(Route::CreateTask), total);
    assert_eq!(statuses(&service), vec!["completed"; total]);
}

async fn kills_repeat_nothing_and_every_run_ends(store: &Store) {
    kill_a_worker_every_second(store, 0).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL and TEST_POSTGRES_RESTART"]
async fn kills_and_two_restarts_of_postgres_repeat_nothing() {
    kill_a_worker_every_second(&Store::postgres().await, 2).await;
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL and TEST_POSTGRES_RESTART"]
async fn a_restart_of_postgres_in_a_handler_is_ridden_out() {
    let (service, client) = Store::postgres().await.start(two_rounds()).await;
    let restarting = Tool::new("work", "", None, |_: serde_json::Value| restart_postgres());
    let task = client.run_task(request(), keyed(&restarting)).await.unwrap();
    assert_eq!((task.text(), service.tasks()[0].outputs().len()), ("done".into(), 2));
}
