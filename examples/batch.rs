//! Many questions through the account's five slots. Ctrl-C leaves no task behind.
//!
//! `cargo run --example batch -- [COUNT]`

mod common;

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use aist_client::testing::Script;
use aist_client::{
    CancellationToken, Cleanup, ErrorKind, RunOptions, Task, TaskRequest, text_input,
};
use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use tokio::task::JoinSet;

#[tokio::main]
async fn main() -> ExitCode {
    common::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let count = env::args().nth(1).map_or(Ok(20), |count| count.parse());
    let count: u64 = count.context("COUNT must be a whole number")?;
    let server = common::server(fake_assistant()).await?;
    let client = server.builder.max_active_tasks(5).build()?;

    let interrupt = CancellationToken::new();
    tokio::spawn(fire_on_ctrl_c(interrupt.clone()));
    let options = RunOptions::new().timeout(Duration::from_secs(300)).cancellation_token(interrupt);

    let mut runs = JoinSet::new();
    for number in 1..=count {
        let question = format!("Name one fact about the number {number}.");
        let request = TaskRequest::new(server.assistant_id, [text_input(question)]);
        let client = client.clone();
        let options = options.clone();
        runs.spawn(async move { client.run_task(request, options).await?.error_for_status() });
    }

    let progress = ProgressBar::new(count);
    let mut answers = Vec::new();
    while let Some(outcome) = runs.join_next().await {
        match outcome? {
            Ok(task) => answers.push(task),
            Err(error)
                if matches!(error.kind(), ErrorKind::Cancelled { .. })
                    && error.cleanup() != Cleanup::Failed => {}
            Err(error) => progress.suspend(|| eprintln!("{error}")),
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    client.wait_for_cleanup().await;

    let costs: Vec<f64> = answers.iter().filter_map(Task::cost).collect();
    let total = costs.iter().fold(0.0, |total, cost| total + cost);
    println!(
        "{} of {count} answered; the {} that gave a cost total {total:.4}",
        answers.len(),
        costs.len()
    );
    ensure!(answers.len() as u64 == count, "not every question was answered");
    Ok(())
}

async fn fire_on_ctrl_c(token: CancellationToken) {
    if tokio::signal::ctrl_c().await.is_ok() {
        eprintln!("Cancelling the tasks under way.");
        token.cancel();
    }
}

fn fake_assistant() -> Script {
    Script::new().think(Duration::from_secs(1)).reply("It is a number.").cost(0.0125)
}
