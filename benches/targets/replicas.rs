//! How busy eight processes keep five slots through Postgres, against one process with no journal.

use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use aist_client::Client;
use aist_client::journal::Journal;
use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::journal::{client, measure_load};
use crate::report::{Bound, Report};
use crate::workload::{TOKEN, options, request, run, waits};

const REPLICAS: usize = 8;
const RUNS: usize = 160;

pub(crate) async fn measure(url: &str, database: &str, report: &mut Report) -> anyhow::Result<()> {
    let alone = Client::builder(url, TOKEN).max_active_tasks(5).build()?;
    let started = Instant::now();
    run_share(&alone, 0, 1).await?;
    let alone = started.elapsed().as_secs_f64();

    let account = format!("bench-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let mut replicas = Vec::new();
    for index in 0..REPLICAS {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--replica", url, database, &account, &index.to_string()]);
        let mut replica = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        replica.stdout.as_mut().context("no output")?.read_u8().await?;
        replicas.push(replica);
    }
    // Waiting closes their input, which starts them.
    let started = Instant::now();
    let statuses = try_join_all(replicas.iter_mut().map(tokio::process::Child::wait)).await?;
    let together = started.elapsed().as_secs_f64();
    ensure!(statuses.iter().all(std::process::ExitStatus::success), "a replica failed");

    println!("{RUNS} tasks through five slots: one process {alone:.1} s, eight {together:.1} s");
    report.at_least(
        "slots busy with eight replicas against one process",
        alone / together,
        Bound { goal: 0.9, limit: 0.93 },
        "x",
    );
    measure_load(url, Journal::open(database).await?.account(account + "-load"), report).await
}

pub(crate) async fn work(
    url: &str,
    database: &str,
    account: &str,
    index: usize,
) -> anyhow::Result<()> {
    let client = client(url, Journal::open(database).await?.account(account))?;
    println!();
    std::io::stdin().lines().next();
    run_share(&client, index, REPLICAS).await
}

async fn run_share(client: &Client, index: usize, shares: usize) -> anyhow::Result<()> {
    let waits = waits((1.0, 0.2)).take(RUNS).skip(index).step_by(shares);
    let options = options().poll_interval(Duration::from_millis(50));
    try_join_all(waits.map(|wait| run(client.clone(), request(&[wait]), options.clone()))).await?;
    Ok(())
}
