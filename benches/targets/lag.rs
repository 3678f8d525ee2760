//! How late a change is noticed, and at how many polls: the crate's schedule on simulated time.

#[expect(unreachable_pub, reason = "it is public in the library")]
#[path = "../../src/run/polling.rs"]
mod polling;

use std::time::Duration;

use crate::report::{Bound, Report};
use crate::workload::{THIRDS, waits};
use polling::Polling;

const WAITS_PER_THIRD: u32 = 200_000;

/// Means per wait.
#[derive(Clone, Copy, Default)]
struct Cost {
    lag_ms: f64,
    polls: f64,
}

pub(crate) fn measure(report: &mut Report) {
    println!("mean lag and polls per wait: all, then each third");
    let baseline = row("fixed 1500 ms", Polling::fixed(), 1500);
    row("fixed 1000 ms", Polling::fixed(), 1000);
    let as_many_polls = row("fixed 780 ms", Polling::fixed(), 780);
    let adaptive = row("adaptive", Polling::adaptive(), 1500);
    println!(
        "adaptive against fixed 780 ms: {:.2}x the lag, for {:.2}x the polls",
        adaptive.lag_ms / as_many_polls.lag_ms,
        adaptive.polls / as_many_polls.polls,
    );
    report.at_most(
        "adaptive lag",
        adaptive.lag_ms / baseline.lag_ms,
        Bound { goal: 0.45, limit: 0.44 },
        "x",
    );
    report.at_most(
        "adaptive polls",
        adaptive.polls / baseline.polls,
        Bound { goal: 1.9, limit: 1.85 },
        "x",
    );
}

fn row(name: &str, polling: Polling, interval_ms: u64) -> Cost {
    let thirds = THIRDS.map(|third| simulate(polling, Duration::from_millis(interval_ms), third));
    let mean = |of: fn(&Cost) -> f64| thirds.iter().map(of).sum::<f64>() / 3.0;
    let all = Cost { lag_ms: mean(|cost| cost.lag_ms), polls: mean(|cost| cost.polls) };
    let cells = [all]
        .into_iter()
        .chain(thirds)
        .map(|cost| format!("{:5.0} ms {:5.1}", cost.lag_ms, cost.polls));
    println!("  {name:14} {}", cells.collect::<Vec<_>>().join(" | "));
    all
}

fn simulate(polling: Polling, interval: Duration, third: (f64, f64)) -> Cost {
    let mut lag = Duration::ZERO;
    let mut polls = 0_u32;
    for (_, wait) in (0..WAITS_PER_THIRD).zip(waits(third)) {
        let mut waited = Duration::ZERO;
        while waited < wait {
            waited += polling.gap(interval, waited, false);
            polls += 1;
        }
        lag += waited.saturating_sub(wait);
    }
    Cost {
        lag_ms: (lag / WAITS_PER_THIRD).as_secs_f64() * 1e3,
        polls: f64::from(polls) / f64::from(WAITS_PER_THIRD),
    }
}
