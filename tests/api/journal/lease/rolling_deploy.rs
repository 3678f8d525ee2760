//! A worker of the last release that is running during a deploy repeats nothing.
//!
//! `TEST_OLD_WORKER` is that release's example `test_worker`, which `.ci/with-servers` builds.

use aist_client::testing::FakeService;
use tokio::process::Command;

use crate::journal::store::*;
use crate::journal::workers::{Orders, Outcome};
use crate::support::statuses;

fn old_worker() -> Command {
    let mut command = Command::new(std::env::var("TEST_OLD_WORKER").expect("TEST_OLD_WORKER"));
    command.kill_on_drop(true);
    command
}

/// At each step of its run, a new worker opens the journal, and asks for the same key.
async fn an_old_worker_finishes_its_run(new_store: impl AsyncFn() -> Store) {
    for step in 0.. {
        let store = new_store().await;
        let service = FakeService::start(two_rounds()).await;
        let orders = Orders { takeover_ms: 30_000, ..Orders::new(&store, &service, "k") };
        let Some(old) = orders.pause_as(old_worker(), step).await else {
            return assert!(step > 20);
        };
        tokio::join!(orders.spawn().finish(), old.finish());

        orders.assert_promise_kept(&service);
        let errors: Vec<_> =
            orders.read::<Outcome>("outcomes").into_iter().map(|told| told.error).collect();
        assert_eq!(
            (errors, statuses(&service)),
            (vec![None; 2], vec!["completed".into()]),
            "at {step}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the old release: set TEST_OLD_WORKER"]
async fn on_sqlite() {
    an_old_worker_finishes_its_run(async || Store::sqlite()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the old release and a server: set TEST_OLD_WORKER and TEST_POSTGRES_URL"]
async fn on_a_server() {
    an_old_worker_finishes_its_run(Store::postgres).await;
}
