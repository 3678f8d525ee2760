//! What a run stores reaches neither Postgres's log nor `pg_stat_activity`.

use aist_client::{CancellationToken, TaskRequest, Tool, text_input};
use serde_json::Value;

use super::standing_alone::{cancel_busy_runs, lock_run, long_round};
use crate::journal::server::Server;
use crate::journal::store::*;
use crate::support::*;

const MARKER: &str = "hunter2";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a server with .ci/postgres"]
async fn no_value_is_in_the_default_log_of_postgres_or_in_its_list_of_statements() {
    let server = Server::start("start", &[]);
    let store = server.store();
    let (service, client) = store.start(long_round(20, MARKER).reply(MARKER)).await;
    let log = || std::fs::read_to_string(server.folder.join("log")).unwrap();
    let assert_activity_is_clean = async || {
        let activity =
            store.texts("SELECT COALESCE(query, '') FROM pg_stat_activity").await.concat();
        assert!(!activity.contains(MARKER), "{activity}");
    };

    let started = CancellationToken::new();
    let proceed = CancellationToken::new();
    let fire = started.clone();
    let wait = proceed.clone();
    let tool = Tool::new("work", "", None, move |_: Value| {
        fire.cancel();
        let wait = wait.clone();
        async move {
            wait.cancelled().await;
            MARKER
        }
    });
    let run = client.run_task(TaskRequest::new(1, [text_input(MARKER)]), keyed(&tool).key(MARKER));
    let trouble = async {
        started.cancelled().await;
        assert_activity_is_clean().await;
        let _lock = lock_run(&store, MARKER).await;
        proceed.cancel();
        eventually(async || {
            assert_activity_is_clean().await;
            log().contains("lock timeout")
        })
        .await;
        server.restart();
    };
    assert_eq!(tokio::join!(run, trouble).0.unwrap().text(), MARKER);
    let canceler = store.client(&service).await;
    for round in 0..3 {
        cancel_busy_runs(&client, &canceler, &format!("{MARKER}/{round}")).await;
        assert_activity_is_clean().await;
    }

    assert_mentions(log(), &["STATEMENT:", "automatic recovery"]);
    assert!(!log().contains(MARKER), "{}", log());
}
