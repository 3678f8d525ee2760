//! An empty place for a journal, and the clients that use it.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};
use std::{env, process};

use aist_client::journal::{Journal, RunState};
use aist_client::testing::{FakeService, Script};
use aist_client::{CancellationToken, Client, ClientBuilder, RunOptions, Tool, ToolCall};
use serde_json::json;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, SqliteConnection};
use tempfile::TempDir;

use crate::support::*;

pub(super) struct Store {
    pub(super) location: String,
    pub(super) folder: TempDir,
}

impl Store {
    pub(super) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { location: folder.path().join("runs.db").display().to_string(), folder }
    }

    pub(super) async fn postgres() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let server = env::var("TEST_POSTGRES_URL").expect("TEST_POSTGRES_URL");
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let name =
            format!("test_{time}_{}_{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut url = reqwest::Url::parse(&server).unwrap();
        let mut store = Self { location: server, folder: tempfile::tempdir().unwrap() };
        store.execute(&format!("CREATE DATABASE {name}")).await;
        url.set_path(&name);
        store.location = url.into();
        store
    }

    pub(super) fn is_postgres(&self) -> bool {
        self.location.starts_with("postgres")
    }

    pub(super) async fn open(&self) -> Journal {
        Journal::open(&self.location).await.unwrap()
    }

    /// A client with a journal of its own, as another process would have.
    pub(super) async fn client(&self, service: &FakeService) -> Client {
        on(service, self.open().await).build().unwrap()
    }

    pub(super) async fn start(&self, script: Script) -> (FakeService, Client) {
        let service = FakeService::start(script).await;
        let client = self.client(&service).await;
        (service, client)
    }

    pub(super) async fn state_of(&self, key: &str) -> Vec<RunState> {
        self.open().await.find_runs(key).await.unwrap().iter().map(|run| run.state).collect()
    }

    pub(super) async fn sqlite_connection(&self, lock_wait: Duration) -> SqliteConnection {
        let options = SqliteConnectOptions::new().filename(&self.location).create_if_missing(true);
        options.busy_timeout(lock_wait).connect().await.unwrap()
    }

    /// Gives the number of rows changed.
    pub(super) async fn execute(&self, script: &str) -> u64 {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        if self.is_postgres() {
            // A pooler refuses that setting.
            let options =
                self.location.parse::<PgConnectOptions>().unwrap().extra_float_digits(None);
            script.execute(&mut options.connect().await.unwrap()).await.unwrap().rows_affected()
        } else {
            script.execute(&mut self.sqlite_connection(HOUR).await).await.unwrap().rows_affected()
        }
    }
}

pub(super) fn on(service: &FakeService, journal: Journal) -> ClientBuilder {
    builder(service.url(), service.token()).journal(journal)
}

pub(super) fn keyed(tool: &Tool) -> RunOptions {
    options().key("k").tools([tool.clone()])
}

/// Two rounds of `work`, whose calls have the same id.
pub(super) fn two_rounds() -> Script {
    let call = |n: u32| [ToolCall::new("c", "work", json!({ "n": n }))];
    Script::new().calls(call(1)).calls(call(2)).reply("done")
}

/// Drops the run with the key `k` while the handler of `stuck` works.
pub(super) async fn drop_in_handler(client: &Client, stuck: &str, others: RunOptions) {
    let started = CancellationToken::new();
    let run = client.run_task(request(), others.key("k").tools([stuck_tool(stuck, &started)]));
    assert!(started.run_until_cancelled(run).await.is_none());
    client.wait_for_cleanup().await;
}
