//! Heap per waiting run, and per transfer of 1 GB.

use std::sync::Arc;
use std::time::Duration;

use aist_client::{Client, Event, RunOptions};
use anyhow::{Context, ensure};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::heap::growth_during;
use crate::report::{Bound, Report};
use crate::server::FILE_BYTES;
use crate::workload::{TOKEN, request, run, weather_tool};

const RUNS: u32 = 1000;
const MEBIBYTE: f64 = 1024.0 * 1024.0;

/// Twice the pool's idle time and a margin, after which no connection is left to count.
const UNTIL_CONNECTIONS_CLOSE: Duration = Duration::from_secs(5);

pub(crate) async fn measure(url: &str, report: &mut Report) -> anyhow::Result<()> {
    // What earlier groups still hold would be freed during the count, and lower it.
    sleep(UNTIL_CONNECTIONS_CLOSE).await;
    let client = Client::new(url, TOKEN)?;
    report.at_most(
        "heap per waiting run",
        bytes_per_waiting_run(&client).await? / 1024.0,
        Bound { goal: 16.0, limit: 10.5 },
        " KiB",
    );

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("large.mp4");
    std::fs::File::create(&path)?.set_len(FILE_BYTES)?;
    let (item, upload) = growth_during(client.upload_file(&path).send()).await;
    let file = item?.file().context("the upload gave no file")?;
    let (size, download) = growth_during(client.download_file(&file).to_path(&path)).await;
    ensure!(size? == FILE_BYTES, "the download is short");
    report.at_most(
        "peak heap for a 1 GB upload",
        upload.at_peak / MEBIBYTE,
        Bound { goal: 32.0, limit: 1.5 },
        " MiB",
    );
    report.at_most(
        "peak heap for a 1 GB download",
        download.at_peak / MEBIBYTE,
        Bound { goal: 32.0, limit: 3.0 },
        " MiB",
    );
    Ok(())
}

/// Each run has answered one round, and sleeps until its next poll.
async fn bytes_per_waiting_run(client: &Client) -> anyhow::Result<f64> {
    let names = (1..20).map(|n| format!("spare_{n}")).chain(["get_weather".into()]);
    let answered = Arc::new(Semaphore::new(0));
    let counter = Arc::clone(&answered);
    let options = RunOptions::new()
        .tools(names.map(|name| weather_tool(&name)))
        .poll_interval(UNTIL_CONNECTIONS_CLOSE + Duration::from_secs(2))
        .keep_task_on_error(true)
        .on_event(move |event| {
            counter.add_permits(matches!(event, Event::ResultsSent { .. }).into());
        });
    let mut runs = JoinSet::new();
    let (waited, growth) = growth_during(async {
        for _ in 0..RUNS {
            runs.spawn(run(
                client.clone(),
                request(&[Duration::ZERO, Duration::from_secs(3600)]),
                options.clone(),
            ));
        }
        let waited =
            tokio::time::timeout(Duration::from_secs(30), answered.acquire_many(RUNS)).await;
        sleep(UNTIL_CONNECTIONS_CLOSE).await;
        waited.is_ok()
    })
    .await;
    ensure!(waited && runs.try_join_next().is_none(), "not every run is waiting");
    runs.shutdown().await;
    client.wait_for_cleanup().await;
    Ok(growth.at_end / f64::from(RUNS))
}
