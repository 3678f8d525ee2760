//! Shows what a real server does where `docs/protocol.md` says "unconfirmed". It is billed.
//!
//! `AIST_BASE_URL=… AIST_TOKEN=… AIST_ASSISTANT_ID=… cargo run --example conformance`

#[path = "../common/assistant.rs"]
mod assistant;
mod cycle;
#[path = "../common/exit.rs"]
mod exit;
mod probes;
mod report;
mod tasks;
mod wire;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use aist_client::{CancellationToken, Client};
use anyhow::{Context, bail, ensure};

use tasks::OwnTasks;
use wire::Wire;

const NOTICE: &str = "\
This will create a few billable tasks (nine at most, one at a time) and cancel only those.
It also uploads two tiny files, which stay in storage, and sends one wrong token.";

#[tokio::main]
async fn main() -> ExitCode {
    exit::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    println!("{NOTICE}");
    let client = Client::from_env()
        .context("this example needs AIST_BASE_URL, AIST_TOKEN and AIST_ASSISTANT_ID")?;
    let assistant_id = assistant::id_from_env()?;
    if io::stdin().is_terminal() {
        println!("Press Enter to go on, or Ctrl-C to stop.");
        ensure!(io::stdin().read_line(&mut String::new())? > 0, "stopped; nothing was sent");
    }

    let interrupt = CancellationToken::new();
    let fire = interrupt.clone();
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| fire.cancel()) });

    let wire = Wire::from_env()?;
    let mut tasks = OwnTasks::new(&wire, &client, &interrupt);
    let probed = probes::run(&wire, &mut tasks, assistant_id).await;
    match (probed, tasks.cancel_open().await) {
        (Err(error), Err(leak)) => bail!("{error:#}; also, {leak:#}"),
        (probed, canceled) => probed.and(canceled)?,
    }

    let walked = cycle::run(&client, assistant_id, &interrupt).await;
    client.wait_for_cleanup().await;
    walked?;
    report::not_tried();
    Ok(())
}
