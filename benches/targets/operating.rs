//! What an operator's calls cost beside 100,000 stored runs, against 1,000.

use std::time::{Instant, SystemTime};

use aist_client::Client;
use aist_client::journal::{Journal, RunFilter, RunState};
use anyhow::ensure;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};

use crate::journal::client;
use crate::report::{Bound, Report, median};
use crate::workload::{THREE_ROUNDS, TICK, options, request, run};

pub(crate) const RUNS_PER_CUSTOMER: usize = 10;
const SAMPLES: usize = 41;
const GROWTH_BOUND: Bound = Bound { goal: 1.5, limit: 1.35 };
const OPERATIONS: [&str; 5] =
    ["cancel_run", "unknown_calls", "a page by state", "a page by prefix", "erase"];

/// Each journal has one real run with three calls, and `count` copies of it. One customer's runs
/// have a call of unknown outcome, and have failed, so that a page by state has to find them.
pub(crate) fn copies_of_first_run(count: usize) -> String {
    format!(
        "WITH RECURSIVE copy(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM copy WHERE n + 1 < {count})
         INSERT INTO aist_journal_runs (id, account, run_key, turn, request_digest, task_uuid, state, epoch,
             takeover_ms, owned_until, created_at, updated_at, ended_at, task)
         SELECT (n * 7919 % 100003) || id, account, 'customer-' || (n % ({count} / {RUNS_PER_CUSTOMER})) || '/' || n,
             turn, request_digest, n || task_uuid, CASE WHEN n % ({count} / {RUNS_PER_CUSTOMER}) = 99 THEN 'failed' ELSE state END, epoch,
             takeover_ms, owned_until, created_at - n - 1, updated_at, ended_at - 86400000, task
         FROM copy, aist_journal_runs;
         INSERT INTO aist_journal_calls (run_id, round, place, tool_call, has_started, output)
         SELECT run.id, round, place, tool_call, has_started, output
         FROM aist_journal_runs run, aist_journal_calls WHERE run.id <> run_id;
         UPDATE aist_journal_calls SET output = NULL WHERE round = 3
             AND run_id IN (SELECT id FROM aist_journal_runs WHERE run_key LIKE 'customer-99/%')"
    )
}

pub(crate) async fn measure_sqlite(url: &str, report: &mut Report) -> anyhow::Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let mut desks = Vec::new();
    for count in [1_000, 10_000, 100_000] {
        let file = folder.path().join(count.to_string());
        desks.push(with_first_run(url, Journal::open(&file).await?).await?);
        let mut connection = SqliteConnectOptions::new().filename(file).connect().await?;
        let script = copies_of_first_run(count) + "; PRAGMA wal_checkpoint(TRUNCATE)";
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await?;
    }
    let millis = time_operations(&desks).await?;
    compare("SQLite", &millis[0], &millis[2], report);
    // The smallest file is rewritten by each erasure, which would hide a cost that grows.
    report.at_most(
        "erase on SQLite, 100,000 against 10,000",
        millis[2][4] / millis[1][4],
        GROWTH_BOUND,
        "x",
    );
    Ok(())
}

pub(crate) async fn measure_postgres(
    url: &str,
    server: &str,
    report: &mut Report,
) -> anyhow::Result<()> {
    let mut desks = Vec::new();
    for count in [1_000, 100_000] {
        let name = format!("bench_{}_{count}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
        let create = AssertSqlSafe(format!("CREATE DATABASE {name}"));
        sqlx::raw_sql(create).execute(&mut PgConnection::connect(server).await?).await?;
        let mut database = reqwest::Url::parse(server)?;
        database.set_path(&name);
        desks.push(with_first_run(url, Journal::open(database.as_str()).await?).await?);
        let mut connection = PgConnection::connect(database.as_str()).await?;
        for script in [copies_of_first_run(count), "VACUUM ANALYZE".into(), "CHECKPOINT".into()] {
            sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await?;
        }
    }
    let millis = time_operations(&desks).await?;
    compare("Postgres", &millis[0], &millis[1], report);
    Ok(())
}

async fn with_first_run(url: &str, journal: Journal) -> anyhow::Result<(Client, Journal)> {
    let client = client(url, journal.clone())?;
    let options = options().poll_interval(TICK).key("first");
    run(client.clone(), request(&THREE_ROUNDS), options).await?;
    Ok((client, journal))
}

fn compare(store: &str, small: &[f64], large: &[f64], report: &mut Report) {
    for ((name, small), large) in OPERATIONS.iter().zip(small).zip(large) {
        println!("{name} on {store}: {small:.2} ms beside 1,000, {large:.2} ms beside 100,000");
        report.at_most(
            &format!("{name} on {store}, 100,000 against 1,000"),
            large / small,
            GROWTH_BOUND,
            "x",
        );
    }
}

/// For each journal, the median milliseconds of each operation. The journals take turns.
async fn time_operations(desks: &[(Client, Journal)]) -> anyhow::Result<Vec<Vec<f64>>> {
    let mut samples = vec![vec![Vec::new(); OPERATIONS.len()]; desks.len()];
    for customer in 0..SAMPLES {
        let prefix = format!("customer-{customer}/");
        for operation in 0..OPERATIONS.len() {
            for (index, (client, journal)) in desks.iter().enumerate() {
                let page =
                    async |filter| journal.list_runs_where(&filter, None, RUNS_PER_CUSTOMER).await;
                let started = Instant::now();
                let is_right = match operation {
                    0 => {
                        client.cancel_run(format!("{prefix}{customer}")).await?.state
                            == RunState::Finished
                    }
                    1 => journal.unknown_calls().await?.len() == RUNS_PER_CUSTOMER,
                    2 => {
                        page(RunFilter::new().state(RunState::Failed)).await?.runs.len()
                            == RUNS_PER_CUSTOMER
                    }
                    3 => {
                        page(RunFilter::new().key_prefix(&prefix)).await?.runs.len()
                            == RUNS_PER_CUSTOMER
                    }
                    _ => journal.erase(&prefix).await? == RUNS_PER_CUSTOMER as u64,
                };
                samples[index][operation].push(started.elapsed().as_secs_f64() * 1e3);
                ensure!(is_right, "{} gave a wrong result", OPERATIONS[operation]);
            }
        }
    }
    Ok(samples.into_iter().map(|desk| desk.into_iter().map(median).collect()).collect())
}
