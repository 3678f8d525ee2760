//! What a journal costs a run, and how often it asks its database.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use aist_client::Client;
use aist_client::journal::Journal;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, SqliteConnection};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use crate::operating::{RUNS_PER_CUSTOMER, copies_of_first_run};
use crate::report::{Bound, Report, median};
use crate::workload::{THREE_ROUNDS, TICK, TOKEN, options, request, run};

const SAMPLES: usize = 101;
/// "Creating", the uuid, and each of the three calls' start and result.
const COMMITS_NEEDED: usize = 8;

static TRANSACTIONS: AtomicU32 = AtomicU32::new(0);

struct CountTransactions;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for CountTransactions {
    fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
        TRANSACTIONS.fetch_add(1, Relaxed);
    }
}

pub(crate) async fn measure(url: &str, report: &mut Report) -> anyhow::Result<()> {
    // Not the system's temporary folder, which may be in memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let [empty, full, bare, idle] =
        ["empty", "full", "bare", "idle"].map(|name| folder.path().join(name));
    let clients = [
        Client::new(url, TOKEN)?,
        client(url, Journal::open(empty).await?)?,
        client(url, Journal::open(&full).await?)?,
    ];
    millis_per_run(&clients[2], Some("first".into())).await?;
    let script = copies_of_first_run(100_000) + "; PRAGMA wal_checkpoint(TRUNCATE)";
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connect(&full).await?).await?;
    let mut bare = connect(&bare).await?;
    sqlx::raw_sql("CREATE TABLE commits (n INTEGER)").execute(&mut bare).await?;

    let mut samples = Vec::new();
    for sample in 0..SAMPLES {
        let mut millis = [0.0; 4];
        for case in (sample..sample + 4).map(|case| case % 4) {
            millis[case] = match clients.get(case) {
                Some(client) => {
                    millis_per_run(client, (case > 0).then(|| sample.to_string())).await?
                }
                None => millis_for_commits(&mut bare).await?,
            };
        }
        samples.push(millis);
    }
    let pruning = millis_while_pruning(&clients[2], Journal::open(&full).await?).await?;
    let [plain, empty, full, commits] =
        [0, 1, 2, 3].map(|case| median(samples.iter().map(|sample| sample[case])));
    println!(
        "a run: {plain:.1} ms, journaled {empty:.1} ms, beside 100,000 {full:.1} ms; bare commits {commits:.1} ms"
    );
    report.at_most(
        "a journaled run against a plain one and its commits",
        empty / (plain + commits),
        Bound::at(1.3),
        "x",
    );
    report.at_most(
        "a journaled run beside 100,000 against none",
        full / empty,
        Bound { goal: 1.2, limit: 1.1 },
        "x",
    );
    report.at_most(
        "a run while 100,000 are pruned against before",
        pruning / full,
        Bound::at(2.0),
        "x",
    );
    measure_load(url, Journal::open(idle).await?, report).await
}

/// The transactions of one run that polls, then with one run queued behind it, then with 1,000.
pub(crate) async fn measure_load(
    url: &str,
    journal: Journal,
    report: &mut Report,
) -> anyhow::Result<()> {
    let is_transaction = filter_fn(|event| event.target() == "aist_client::journal::database");
    let _ = tracing_subscriber::registry()
        .with(CountTransactions.with_filter(is_transaction))
        .try_init();
    // No heartbeat falls into the count.
    let journal = journal.takeover_after(Duration::from_secs(3600));
    let client = Client::builder(url, TOKEN).journal(journal).max_active_tasks(1).build()?;
    let mut runs = JoinSet::new();
    let mut rates = Vec::new();
    for total in [1, 2, 1001] {
        for key in runs.len()..total {
            let options = options().poll_interval(TICK).key(key.to_string());
            runs.spawn(run(client.clone(), request(&[Duration::from_secs(3600)]), options));
        }
        // Each run looks its key up once, as it arrives.
        sleep(Duration::from_secs(3)).await;
        TRANSACTIONS.store(0, Relaxed);
        sleep(Duration::from_secs(5)).await;
        rates.push(f64::from(TRANSACTIONS.load(Relaxed)) / 5.0);
    }
    anyhow::ensure!(runs.try_join_next().is_none() && rates[1] > 0.0, "the runs are not waiting");
    println!(
        "transactions a second: {:.1} with one run queued, {:.1} with 1,000",
        rates[1], rates[2]
    );
    report.at_most("transactions a second while a run polls", rates[0], Bound::at(0.0), "");
    // The margin is for the edges of the five seconds.
    report.at_most(
        "transactions with 1,000 queued against one",
        rates[2] / rates[1],
        Bound::at(1.05),
        "x",
    );
    runs.shutdown().await;
    client.wait_for_cleanup().await;
    Ok(())
}

pub(crate) fn client(url: &str, journal: Journal) -> aist_client::Result<Client> {
    Client::builder(url, TOKEN).journal(journal).max_active_tasks(5).build()
}

async fn connect(path: &Path) -> sqlx::Result<SqliteConnection> {
    let options = SqliteConnectOptions::new().filename(path).create_if_missing(true);
    options
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .connect()
        .await
}

async fn millis_per_run(client: &Client, key: Option<String>) -> anyhow::Result<f64> {
    let options = key.into_iter().fold(options().poll_interval(TICK), aist_client::RunOptions::key);
    let started = Instant::now();
    run(client.clone(), request(&THREE_ROUNDS), options).await?;
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// The mean, so that a rare long wait counts. `journal` has connections of its own, as another process would.
async fn millis_while_pruning(client: &Client, journal: Journal) -> anyhow::Result<f64> {
    let pruning = tokio::spawn(async move { journal.prune(Duration::from_secs(3600)).await });
    let mut total = 0.0;
    let mut count = 0_u32;
    while !pruning.is_finished() {
        total += millis_per_run(client, Some(format!("pruning-{count}"))).await?;
        count += 1;
    }
    // One customer's runs have calls in doubt, and so are only erased.
    let pruned = pruning.await??;
    anyhow::ensure!(pruned == 100_000 - RUNS_PER_CUSTOMER as u64, "{pruned} runs were pruned");
    Ok(total / f64::from(count))
}

async fn millis_for_commits(database: &mut SqliteConnection) -> anyhow::Result<f64> {
    let started = Instant::now();
    for _ in 0..COMMITS_NEEDED {
        sqlx::query("INSERT INTO commits VALUES (1)").execute(&mut *database).await?;
    }
    Ok(started.elapsed().as_secs_f64() * 1e3)
}
