//! An empty place for a journal, and the clients that use it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};
use std::{env, process};

use aist_client::journal::{Journal, RunState};
use aist_client::testing::{FakeService, Script};
use aist_client::{CancellationToken, Client, ClientBuilder, RunOptions, Tool, ToolCall, Verdict};
use futures_util::FutureExt;
use serde_json::json;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, PgConnection, Row, SqliteConnection};
use tempfile::TempDir;

use crate::support::*;

#[derive(Clone)]
pub(super) struct Store {
    pub(super) location: String,
    pub(super) folder: Arc<TempDir>,
}

impl Store {
    pub(super) fn sqlite() -> Self {
        let folder = Arc::new(tempfile::tempdir().unwrap());
        Self { location: folder.path().join("runs.db").display().to_string(), folder }
    }

    pub(super) async fn postgres() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let server = env::var("TEST_POSTGRES_URL").expect("TEST_POSTGRES_URL");
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let name =
            format!("test_{time}_{}_{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let mut url = reqwest::Url::parse(&server).unwrap();
        let mut store = Self { location: server, folder: tempfile::tempdir().unwrap().into() };
        store.execute(&format!("CREATE DATABASE {name}")).await;
        url.set_path(&name);
        store.location = url.into();
        store
    }

    pub(super) fn is_postgres(&self) -> bool {
        self.location.starts_with("postgres")
    }

    pub(super) fn database_name(&self) -> String {
        reqwest::Url::parse(&self.location).unwrap().path()[1..].into()
    }

    /// Ends every connection to this Postgres database, and waits for that.
    pub(super) async fn close_connections(&self) {
        let close = "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()";
        self.execute(close).await;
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

    pub(super) async fn postgres_connection(&self) -> PgConnection {
        // A pooler refuses that setting.
        let options = self.location.parse::<PgConnectOptions>().unwrap().extra_float_digits(None);
        options.ssl_mode(PgSslMode::Allow).connect().await.unwrap()
    }

    /// Returns the number of rows changed.
    pub(super) async fn execute(&self, script: &str) -> u64 {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        if self.is_postgres() {
            script.execute(&mut self.postgres_connection().await).await.unwrap().rows_affected()
        } else {
            script.execute(&mut self.sqlite_connection(HOUR).await).await.unwrap().rows_affected()
        }
    }

    /// The first column of each row.
    pub(super) async fn texts(&self, query: &str) -> Vec<String> {
        let query = sqlx::raw_sql(AssertSqlSafe(query));
        if self.is_postgres() {
            let rows = query.fetch_all(&mut self.postgres_connection().await).await.unwrap();
            rows.iter().map(|row| row.get(0)).collect()
        } else {
            let rows = query.fetch_all(&mut self.sqlite_connection(HOUR).await).await.unwrap();
            rows.iter().map(|row| row.get(0)).collect()
        }
    }

    /// As if a day had passed since any owner was heard from.
    pub(super) async fn let_leases_expire(&self) {
        self.execute(
            "UPDATE aist_journal_runs SET owned_until = owned_until - 86400000;
             UPDATE aist_journal_deferred SET owned_until = owned_until - 86400000",
        )
        .await;
    }
}

pub(super) fn on(service: &FakeService, journal: Journal) -> ClientBuilder {
    builder(service.url(), service.token()).journal(journal)
}

/// Creates a task on the service in place of the fixture's task with this number, and returns the fixture
/// with that task's uuid.
pub(super) async fn with_live_task(fixture: &str, number: u32, client: &Client) -> String {
    let uuid = client.create_task(&request()).await.unwrap().uuid;
    fixture.replace(&format!("00000000-0000-4000-8000-{number:012}"), &uuid)
}

/// Loads the journal of schema version 1, and creates its four active tasks on `service`.
pub(super) async fn load_version_1(store: &Store, service: &FakeService) {
    let client = service.client_builder().build().unwrap();
    let mut script = include_str!("../../fixtures/journal-v1.sql").to_owned();
    for number in 1..=4 {
        script = with_live_task(&script, number, &client).await;
    }
    store.execute(&script).await;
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

/// The tool `work`, which fires `started`, and answers `done` once `proceed` has fired.
pub(super) fn gated_tool(started: &CancellationToken, proceed: &CancellationToken) -> Tool {
    let started = started.clone();
    let proceed = proceed.clone();
    Tool::new("work", "", None, move |_: serde_json::Value| {
        started.cancel();
        proceed.clone().cancelled_owned().map(|()| "done")
    })
}

/// `options` with a guard that fires `asked`, and allows the call once `proceed` has fired.
pub(super) fn gated_guard(
    options: RunOptions,
    asked: &CancellationToken,
    proceed: &CancellationToken,
) -> RunOptions {
    let asked = asked.clone();
    let proceed = proceed.clone();
    options.guard(move |_, _| {
        asked.cancel();
        proceed.clone().cancelled_owned().map(|()| Ok(Verdict::allow()))
    })
}

pub(super) fn deferring(tool: Tool) -> RunOptions {
    options().tools([tool.guard(|_, _| async { Ok(Verdict::defer("sent for approval")) })])
}

/// Finishes a run with the key `k` that defers `work`, and returns the entry's id.
pub(super) async fn defer_one(store: &Store) -> (FakeService, Client, Journal, String) {
    let (service, client) = store.start(Script::new().call("work", json!({ "n": 1 }))).await;
    client.run_task(request(), deferring(work_tool().0).key("k")).await.unwrap();
    let journal = store.open().await;
    let id = journal.deferred_calls().await.unwrap().remove(0).id;
    (service, client, journal, id)
}

/// Drops the approval of `id` while its handler works.
pub(super) async fn drop_in_approval(client: &Client, id: &str) {
    let started = CancellationToken::new();
    let approval = client.approve_call(id, deferring(stuck_tool("work", &started)));
    assert!(started.run_until_cancelled(approval).await.is_none());
    client.wait_for_cleanup().await;
}

/// Fails the test if `work` hangs.
pub(super) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), work).await.expect("it hangs")
}

/// Waits for something in the journal that gives no signal.
pub(super) async fn eventually(condition: impl AsyncFn() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(TICK).await;
        }
    })
    .await;
}
