//! A support desk that is killed in the middle of its work, and repeats no refund.
//!
//! This process plays the service and the operator. The tickets are worked by a child process.

mod assistant;
#[path = "../common/exit.rs"]
mod exit;
mod shop;
mod worker;

use std::collections::HashSet;
use std::env;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use aist_client::journal::{CallState, Journal};
use aist_client::testing::FakeService;
use aist_client::{Client, TaskRequest, text_input};
use anyhow::{Context, ensure};
use tokio::process::{Child, Command};

use shop::Shop;

#[tokio::main]
async fn main() -> ExitCode {
    exit::exit_code(match env::args().collect::<Vec<_>>().as_slice() {
        [_, mode, folder] => worker::work(folder.as_ref(), mode == "--slow-worker").await,
        _ => run().await,
    })
}

async fn run() -> anyhow::Result<()> {
    let (service, folder) = (FakeService::start(assistant::script()).await, tempfile::tempdir()?);
    let shop = Shop::new(folder.path(), false);

    println!("The worker starts. The bank and the mail server are slow today.");
    let mut first = spawn_worker("--slow-worker", &service, folder.path())?;
    while !shop.is_stuck()? {
        ensure!(first.try_wait()?.is_none(), "the worker ended too soon");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    first.kill().await?;
    println!("\nThe worker is killed, and starts again with the same tickets.");
    ensure!(
        spawn_worker("--worker", &service, folder.path())?.wait().await?.success(),
        "the worker failed"
    );

    let journal = worker::open_journal(folder.path()).await?;
    let client = service.client_builder().journal(journal.clone()).build()?;
    println!("\nThe operator looks at the journal.");
    report_unknown_calls(&journal, &shop).await?;
    approve_refunds(&journal, &client, &shop).await?;

    let effects = shop.effects()?;
    let distinct: HashSet<_> = effects.iter().map(|effect| &effect.what).collect();
    println!("\nside effects: {}", effects.len());
    ensure!(distinct.len() == effects.len(), "something was repeated: {effects:?}");
    println!("repeated:     nothing");
    Ok(())
}

fn spawn_worker(mode: &str, service: &FakeService, folder: &Path) -> anyhow::Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command
        .arg(mode)
        .arg(folder)
        .env("AIST_BASE_URL", service.url())
        .env("AIST_TOKEN", service.token());
    Ok(command.stdin(Stdio::null()).kill_on_drop(true).spawn()?)
}

async fn report_unknown_calls(journal: &Journal, shop: &Shop) -> anyhow::Result<()> {
    for run in journal.list_runs(None, 100).await?.runs {
        for unknown in run.calls.iter().filter(|call| call.state == CallState::Started) {
            let was_paid =
                shop.effects()?.iter().any(|effect| effect.key == unknown.idempotency_key);
            let (ticket, call) = (run.key.as_deref().unwrap_or_default(), &unknown.call);
            println!(
                "  reported: {ticket}, {}({}); the bank has it: {was_paid}",
                call.name, call.arguments
            );
        }
    }
    Ok(())
}

async fn approve_refunds(journal: &Journal, client: &Client, shop: &Shop) -> anyhow::Result<()> {
    for deferred in journal.deferred_calls().await? {
        // A double click: the second approval only gives the stored output.
        let _ = client.approve_call(&deferred.id, shop.options()).await?;
        let output = client.approve_call(&deferred.id, shop.options()).await?;
        println!("  approved twice: {}({})", deferred.call.name, deferred.call.arguments);

        let earlier =
            client.get_task(&deferred.task_uuid).await?.turn.context("the task has no turn")?;
        let news = text_input(format!("The refund was approved, and has run: {}", output.text()));
        let next_turn = TaskRequest::new(1, [news]).turns([earlier]);
        let task = client
            .run_task(next_turn, shop.options().key(format!("after-{}", deferred.id)))
            .await?;
        println!("  {}: {}", deferred.key.unwrap_or_default(), task.text());
    }
    Ok(())
}
