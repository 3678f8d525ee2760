//! What a journal costs as its queue grows.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use aist_client::journal::Journal;
use aist_client::{CancellationToken, Client, Event, Result, RunOptions};
use anyhow::{Context, ensure};
use cpu_time::ProcessTime;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::journal::client;
use crate::report::{Bound, Report, median};
use crate::workload::{TICK, options, request, run};

const ONE_ROUND: [Duration; 2] = [Duration::ZERO; 2];
const LONG_QUEUE: u32 = 20_000;

pub(crate) async fn measure(url: &str, report: &mut Report) -> anyhow::Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let journal = Journal::open(folder.path().join("runs.db")).await?;
    let in_account = |name: String| client(url, journal.clone().account(name));

    let mut short = Vec::new();
    for sample in 0..7 {
        short.push(cpu_millis_per_run(&in_account(format!("short-{sample}"))?, 200).await?);
    }
    let short = median(short);
    let long = cpu_millis_per_run(&in_account("long".into())?, LONG_QUEUE).await?;
    println!("CPU per queued run: {short:.2} ms with 200, {long:.2} ms with 20,000");
    report.at_most("CPU per run with 20,000 queued against 200", long / short, Bound::at(1.3), "x");

    let short = idle_share(&in_account("idle-short".into())?, 200).await?;
    let long = idle_share(&in_account("idle-long".into())?, LONG_QUEUE).await?;
    println!("idle CPU: {short:.2}% of a core with 200 queued, {long:.2}% with 20,000");
    report.at_most("idle CPU with 20,000 queued against 200", long / short, Bound::at(1.3), "x");
    Ok(())
}

/// All runs arrive at once.
pub(crate) async fn measure_flood(
    url: &str,
    database: &str,
    report: &mut Report,
) -> anyhow::Result<()> {
    let account = format!("flood-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());
    let client = client(url, Journal::open(database).await?.account(account))?;
    let started = Instant::now();
    let first_handler = Arc::new(OnceLock::new());
    let seen = Arc::clone(&first_handler);
    let options = options().on_event(move |event| {
        if matches!(event, Event::ToolFinished { .. }) {
            seen.get_or_init(|| started.elapsed());
        }
    });
    let outcomes = start_all(&client, &options, &ONE_ROUND, LONG_QUEUE).join_all().await;
    let failed = u32::try_from(outcomes.iter().filter(|outcome| outcome.is_err()).count())?;
    report.at_most("failures when 20,000 runs start at once", failed.into(), Bound::at(0.0), "");
    let first_handler = first_handler.get().context("no handler ran")?.as_secs_f64();
    report.at_most(
        "time until the first of their handlers",
        first_handler,
        Bound { goal: 2.0, limit: 1.0 },
        " s",
    );
    Ok(())
}

fn start_all(
    client: &Client,
    options: &RunOptions,
    waits: &[Duration],
    count: u32,
) -> JoinSet<Result<String>> {
    let keyed = |key: u32| options.clone().poll_interval(TICK).key(key.to_string());
    (0..count).map(|key| run(client.clone(), request(waits), keyed(key))).collect()
}

async fn cpu_millis_per_run(client: &Client, count: u32) -> anyhow::Result<f64> {
    let started = ProcessTime::now();
    start_all(client, &options(), &ONE_ROUND, count)
        .join_all()
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    Ok((started.elapsed() / count).as_secs_f64() * 1e3)
}

/// The percentage of a core in use while five runs wait in their hook, and the others for a slot.
async fn idle_share(client: &Client, count: u32) -> anyhow::Result<f64> {
    const WINDOW: Duration = Duration::from_secs(10);
    let settled = Arc::new(Semaphore::new(0));
    let leave = CancellationToken::new();
    let counter = Arc::clone(&settled);
    let hook = leave.clone();
    let options = options()
        .detach_token(leave.clone())
        .on_event(move |event| counter.add_permits(matches!(event, Event::Queued { .. }).into()))
        .on_created(move |_| {
            let leave = hook.clone();
            async move {
                leave.cancelled().await;
                Ok(())
            }
        });
    let mut runs = start_all(client, &options, &ONE_ROUND, count);
    drop(settled.acquire_many(count - 5).await?);
    sleep(Duration::from_secs(1)).await;
    let started = ProcessTime::now();
    sleep(WINDOW).await;
    let used = started.elapsed();
    ensure!(runs.try_join_next().is_none(), "the runs are not waiting");
    leave.cancel();
    runs.join_all().await;
    client.wait_for_cleanup().await;
    Ok(100.0 * used.div_duration_f64(WINDOW))
}
