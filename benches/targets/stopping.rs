//! How soon the token and the deadline take effect. Clean-up comes after, and is turned off here.

use std::time::{Duration, Instant};

use aist_client::{
    CancellationToken, Client, ErrorKind, HandlerMap, RunOptions, TaskRequest, text_input,
};
use anyhow::ensure;
use serde_json::Value;

use crate::report::{Bound, Report};
use crate::server::NEVER_ANSWER;
use crate::workload::{TICK, TOKEN, request};

const STOP_AFTER: Duration = Duration::from_millis(100);
const SAMPLES: usize = 5;

pub(crate) async fn measure(url: &str, report: &mut Report) -> anyhow::Result<()> {
    let client = Client::new(url, TOKEN)?;
    let options = RunOptions::new()
        .poll_interval(TICK)
        .keep_task_on_error(true)
        .cleanup_timeout(Duration::ZERO);
    let stuck = HandlerMap::new().on("get_weather", |_: Value| std::future::pending::<()>());
    let one_round = request(&[Duration::ZERO; 2]);
    let places = [
        (one_round.clone(), options.clone().poll_interval(Duration::MAX)),
        (TaskRequest::new(1, [text_input(NEVER_ANSWER)]), options.clone()),
        (one_round, options.tools(stuck)),
    ];
    let mut slowest = Duration::ZERO;
    for (request, options) in places.iter().cycle().take(SAMPLES * places.len()) {
        let token = CancellationToken::new();
        let fire = token.clone();
        tokio::spawn(async move {
            tokio::time::sleep(STOP_AFTER).await;
            fire.cancel();
        });
        for options in
            [options.clone().cancellation_token(token), options.clone().timeout(STOP_AFTER)]
        {
            let started = Instant::now();
            let outcome = client.run_task(request.clone(), options).await;
            slowest = slowest.max(started.elapsed().saturating_sub(STOP_AFTER));
            let kind = outcome.as_ref().err().map(aist_client::Error::kind);
            ensure!(
                matches!(kind, Some(ErrorKind::Cancelled { .. } | ErrorKind::Timeout { .. })),
                "{outcome:?}"
            );
        }
    }
    report.at_most(
        "slowest stop in a sleep, a request or a handler",
        slowest.as_secs_f64() * 1e3,
        Bound { goal: 50.0, limit: 15.0 },
        " ms",
    );
    Ok(())
}
