//! What a journal costs each call as a round grows.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use aist_client::journal::Journal;
use aist_client::{Client, Event, TaskRequest, text_input};
use anyhow::Context;

use crate::journal::client;
use crate::report::{Bound, Report, median};
use crate::workload::{TICK, options, question, run};

const SAMPLES: usize = 15;

pub(crate) async fn measure(
    url: &str,
    journal: Journal,
    store: &str,
    report: &mut Report,
) -> anyhow::Result<()> {
    let client = client(url, journal)?;
    let mut pairs = Vec::new();
    for sample in 0..SAMPLES {
        pairs.push((
            millis_per_call(&client, 30, sample).await?,
            millis_per_call(&client, 300, sample).await?,
        ));
    }
    let small = median(pairs.iter().map(|pair| pair.0));
    let large = median(pairs.iter().map(|pair| pair.1));
    println!("a call on {store}: {small:.2} ms in a round of 30, {large:.2} ms in one of 300");
    report.at_most(
        &format!("a call in a round of 300 against 30 on {store}"),
        large / small,
        Bound::at(1.5),
        "x",
    );
    Ok(())
}

/// From the start of the round's first call until its results are sent.
async fn millis_per_call(client: &Client, calls: u32, sample: usize) -> anyhow::Result<f64> {
    let started = OnceLock::new();
    let took = Arc::new(OnceLock::new());
    let result = Arc::clone(&took);
    let options = options()
        .key(format!("{calls}-{sample}"))
        .poll_interval(TICK)
        .max_concurrent_calls(usize::MAX)
        .on_event(move |event| match event {
            Event::ToolStarted { .. } => _ = started.set(Instant::now()),
            Event::ResultsSent { .. } => _ = result.set(started.get().map(Instant::elapsed)),
            _ => {}
        });
    let input = [question(&[Duration::ZERO; 2]), calls.to_string()].map(text_input);
    run(client.clone(), TaskRequest::new(1, input), options).await?;
    let took = took.get().copied().flatten().context("no results were sent")?;
    Ok((took / calls).as_secs_f64() * 1e3)
}
