//! How long 40 two-round runs take through five slots.

use std::time::Instant;

use aist_client::{Client, Polling};
use futures_util::future::try_join_all;

use crate::report::{Bound, Report, median};
use crate::workload::{THIRDS, TOKEN, options, request, run, waits};

const RUNS: usize = 40;
const WAITS_PER_RUN: usize = 3;
const SAMPLES: usize = 5;

pub(crate) async fn measure(url: &str, report: &mut Report) -> anyhow::Result<()> {
    // The batches mostly sleep, so they can share the clock. Each has its own client and slots.
    let samples =
        |polling| try_join_all((0..SAMPLES).map(move |sample| batch(url, polling, sample)));
    let (fixed, adaptive) =
        tokio::try_join!(samples(Polling::fixed()), samples(Polling::adaptive()))?;
    let fixed = median(fixed);
    let adaptive = median(adaptive);
    println!("wall time of {RUNS} runs: fixed {fixed:.1} s, adaptive {adaptive:.1} s");
    report.at_most("adaptive wall time", adaptive / fixed, Bound { goal: 0.45, limit: 0.42 }, "x");
    Ok(())
}

async fn batch(url: &str, polling: Polling, sample: usize) -> anyhow::Result<f64> {
    let client = Client::builder(url, TOKEN).max_active_tasks(5).build()?;
    let count = RUNS * WAITS_PER_RUN;
    let waits: Vec<_> = waits(THIRDS[0]).skip(sample * count).take(count).collect();
    let options = options().polling(polling);
    let started = Instant::now();
    let runs = waits
        .chunks(WAITS_PER_RUN)
        .map(|waits| run(client.clone(), request(waits), options.clone()));
    try_join_all(runs).await?;
    Ok(started.elapsed().as_secs_f64())
}
