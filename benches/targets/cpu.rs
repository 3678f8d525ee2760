//! The client's CPU time per three-round run: against a bare loop, and as runs multiply.

use aist_client::Client;
use anyhow::ensure;
use cpu_time::ProcessTime;
use tokio::task::JoinSet;

use crate::bare::Bare;
use crate::report::{Bound, Report, median};
use crate::workload::{THREE_ROUNDS, TICK, TOKEN, options, question, request, run};

const RUNS_PER_SAMPLE: u32 = 1000;
/// A multiple of the six orders of the three cases.
const SAMPLES: usize = 60;

/// Microseconds per run, measured within a second or two of each other.
#[derive(Default)]
struct Sample {
    bare: f64,
    hundred: f64,
    thousand: f64,
}

pub(crate) async fn measure(url: &str, report: &mut Report) -> anyhow::Result<()> {
    let with_new_client = || {
        let client = Client::new(url, TOKEN)?;
        let options = options().poll_interval(TICK);
        anyhow::Ok(move || run(client.clone(), request(&THREE_ROUNDS), options.clone()))
    };
    let bare = Bare::new(url)?;
    let small = with_new_client()?;
    let large = with_new_client()?;
    let bare = move || bare.clone().run(question(&THREE_ROUNDS));

    // A shared machine's speed drifts by more than the targets allow, so the samples are short, in
    // turns, and compared only with their neighbours. The order rotates, and reverses after each full
    // rotation, so that no case always follows the same one.
    let mut samples = Vec::new();
    for turn in 0..=SAMPLES {
        let mut sample = Sample::default();
        let mut order = [0, 1, 2];
        order.rotate_left(turn % 3);
        if turn % 6 >= 3 {
            order.reverse();
        }
        for case in order {
            match case {
                0 => sample.bare = micros_per_run(100, &bare).await?,
                1 => sample.hundred = micros_per_run(100, &small).await?,
                _ => sample.thousand = micros_per_run(1000, &large).await?,
            }
        }
        samples.push(sample);
    }
    // The first one opened the connections.
    let typical = |of: fn(&Sample) -> f64| median(samples[1..].iter().map(of));
    println!(
        "CPU per run: bare {:.0} µs, crate {:.0} µs, crate with 1,000 at once {:.0} µs",
        typical(|sample| sample.bare),
        typical(|sample| sample.hundred),
        typical(|sample| sample.thousand),
    );
    report.at_most(
        "CPU against the bare loop",
        typical(|sample| sample.hundred / sample.bare),
        Bound { goal: 1.2, limit: 1.4 },
        "x",
    );
    report.at_most(
        "CPU with 1,000 runs against 100",
        typical(|sample| sample.thousand / sample.hundred),
        Bound::at(1.2),
        "x",
    );
    Ok(())
}

/// Makes 3,000 runs of `bare` or `crate` and nothing else, for a profiler to count.
pub(crate) async fn profile(url: &str, side: &str) -> anyhow::Result<()> {
    let bare = Bare::new(url)?;
    let client = Client::new(url, TOKEN)?;
    let options = options().poll_interval(TICK);
    let bare = move || bare.clone().run(question(&THREE_ROUNDS));
    let ours = move || run(client.clone(), request(&THREE_ROUNDS), options.clone());
    for _ in 0..3 {
        if side == "bare" {
            micros_per_run(100, &bare).await?
        } else {
            micros_per_run(100, &ours).await?
        };
    }
    Ok(())
}

async fn micros_per_run<F, E>(
    at_once: u32,
    one: &(impl Fn() -> F + Clone + Send + 'static),
) -> anyhow::Result<f64>
where
    F: Future<Output = Result<String, E>> + Send,
    E: Into<anyhow::Error>,
{
    let started = ProcessTime::now();
    let mut workers = JoinSet::new();
    for _ in 0..at_once {
        let one = one.clone();
        workers.spawn(async move {
            for _ in 0..RUNS_PER_SAMPLE / at_once {
                ensure!(one().await.map_err(Into::into)? == "Warm.", "a wrong answer");
            }
            Ok(())
        });
    }
    workers.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    Ok((started.elapsed() / RUNS_PER_SAMPLE).as_secs_f64() * 1e6)
}
