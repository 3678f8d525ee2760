//! Compares the journal's runs a second with those of DBOS, on one Postgres.
//!
//! `TEST_POSTGRES_URL=… cargo run --release --manifest-path benches/dbos/Cargo.toml`

#[path = "../../targets/report.rs"]
#[allow(dead_code, reason = "it is shared with the crate's own benchmark")]
mod report;
#[path = "../../targets/server.rs"]
mod server;
mod workflow;
#[path = "../../targets/workload.rs"]
#[allow(dead_code, reason = "it is shared with the crate's own benchmark")]
mod workload;

use std::env;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use aist_client::Client;
use aist_client::journal::Journal;
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use report::{Bound, Report, median};
use workload::{THREE_ROUNDS, TICK, TOKEN};

const PAIRS: usize = 9;
const SAMPLE_TIME: Duration = Duration::from_secs(2);
const BOUND: Bound = Bound { goal: 1.0, limit: 0.85 };
/// An account has five slots, so there is no goal for more runs at a time.
const SLOTS: usize = 5;

#[tokio::main]
async fn main() -> Result<()> {
    if env::args().any(|argument| argument == "--serve") {
        return server::serve().await;
    }
    let database = env::var("TEST_POSTGRES_URL").context("set TEST_POSTGRES_URL")?;
    let (server, mut report) = (server::Server::spawn()?, Report::default());
    let (start, count) = (SystemTime::UNIX_EPOCH.elapsed()?.as_secs(), AtomicU64::new(0));
    let new_key = || format!("{start}-{}", count.fetch_add(1, Relaxed));

    let journal = Journal::open(&database).await?;
    let client = Client::builder(&server.url, TOKEN).journal(journal).build()?;
    let options = workload::options().poll_interval(TICK);
    let journaled = async || {
        let options = options.clone().key(new_key());
        Ok(workload::run(client.clone(), workload::request(&THREE_ROUNDS), options).await?)
    };

    let config = dbos::Config {
        app_version: Some("1".into()),
        ..dbos::Config::new("comparison", &database)
    };
    let (engine, plain) = (dbos::DBOS::new(config), Client::builder(&server.url, TOKEN).build()?);
    let workflow =
        engine.register_workflow("run", move |(): ()| workflow::three_rounds(plain.clone()))?;
    engine.launch().await?;
    let durable = async || {
        let key = new_key();
        Ok(workflow
            .run_with((), dbos::RunOptions { workflow_id: Some(&key), ..Default::default() })
            .await?)
    };

    for at_a_time in [1, SLOTS, 64] {
        let mut pairs = Vec::new();
        for _ in 0..PAIRS {
            pairs.push((rate(at_a_time, &journaled).await?, rate(at_a_time, &durable).await?));
        }
        let (ours, theirs) =
            (median(pairs.iter().map(|pair| pair.0)), median(pairs.iter().map(|pair| pair.1)));
        println!("{at_a_time} at a time: the journal {ours:.1} runs a second, DBOS {theirs:.1}");
        let ratio = median(pairs.iter().map(|(ours, theirs)| ours / theirs));
        let name = format!("against DBOS, {at_a_time} at a time");
        if at_a_time <= SLOTS {
            report.at_least(&name, ratio, BOUND, "x");
        } else {
            println!("{name}: {ratio:.3}x");
        }
    }
    report.verdict()
}

/// Runs a second, with `at_a_time` of them under way.
async fn rate(at_a_time: usize, run: &impl AsyncFn() -> Result<String>) -> Result<f64> {
    let started = Instant::now();
    let worker = async |_| {
        let mut finished = 0.0;
        while started.elapsed() < SAMPLE_TIME {
            ensure!(run().await? == "Warm.", "a wrong answer");
            finished += 1.0;
        }
        Ok(finished)
    };
    let finished: f64 = try_join_all((0..at_a_time).map(worker)).await?.iter().sum();
    Ok(finished / started.elapsed().as_secs_f64())
}
