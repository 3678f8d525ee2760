//! A support desk that is killed in the middle of its work, and repeats no refund.
//!
//! A child process does a day's work and is killed. This process then gets the same messages again.

mod assistant;
#[path = "../common/exit.rs"]
mod exit;
mod office;
mod shop;

use std::env;
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use aist_client::ClientBuilder;
use aist_client::journal::Journal;
use aist_client::testing::FakeService;
use anyhow::{Context, ensure};
use futures_util::future::join_all;
use tokio::process::Command;
use tokio::time::sleep;

use office::Office;
use shop::{Bank, UNCONFIRMED};

/// Each message with its ticket. They arrive together, and all but the last are answered at once.
const MESSAGES: [(&str, &str); 5] = [
    ("customer-1/ticket-1", "My parcel is late"),
    ("customer-1/ticket-1", "And it is the wrong colour"),
    ("customer-3/ticket-3", "Refund order 3 with 900 euros"),
    ("customer-4/ticket-4", "Refund order 4 with 700 euros"),
    ("customer-2/ticket-2", "Refund order 2 with 35 euros"),
];

#[tokio::main]
async fn main() -> ExitCode {
    exit::exit_code(match env::args_os().nth(1) {
        Some(folder) => work_until_killed(folder.as_ref()).await,
        None => run().await,
    })
}

async fn open_office(builder: ClientBuilder, folder: &Path) -> aist_client::Result<Office> {
    // Far shorter than the default, so that the example does not wait long for the dead worker.
    let journal =
        Journal::open(folder.join("runs.db")).await?.takeover_after(Duration::from_secs(2));
    let client = builder.journal(journal.clone()).max_active_tasks(5).build()?;
    Ok(Office { client, journal, options: Bank::in_folder(folder).options() })
}

async fn answer_all(office: &Office, messages: &[(&str, &str)]) {
    let answer = async |(ticket, message): &(&str, &str)| match office.answer(ticket, message).await
    {
        Ok(task) if task.is_replay() => println!("  {ticket}: answered before"),
        Ok(task) => println!("  {ticket}: {}", task.text()),
        Err(error) => println!("  {ticket}: {error}"),
    };
    join_all(messages.iter().map(answer)).await;
}

async fn work_until_killed(folder: &Path) -> anyhow::Result<()> {
    let office = open_office(ClientBuilder::from_env()?, folder).await?;
    answer_all(&office, &MESSAGES[..4]).await;
    let mut waiting = office.journal.deferred_calls().await?.into_iter();
    let large =
        waiting.find(|call| call.call.arguments["order"] == 3).context("nothing to approve")?;
    println!(
        "  approved: {}",
        office.client.approve_call(large.id, office.options.clone()).await?.text()
    );
    answer_all(&office, &MESSAGES[4..]).await;
    Ok(())
}

async fn run() -> anyhow::Result<()> {
    let service = FakeService::start(assistant::script()).await;
    let folder = tempfile::tempdir()?;
    let bank = Bank::in_folder(folder.path());

    println!("A worker starts.");
    let mut command = Command::new(env::current_exe()?);
    command
        .arg(folder.path())
        .env("AIST_BASE_URL", service.url())
        .env("AIST_TOKEN", service.token());
    let mut worker = command.stdin(Stdio::null()).kill_on_drop(true).spawn()?;
    while !bank.payments()?.iter().any(|(_, receipt)| receipt == UNCONFIRMED) {
        ensure!(worker.try_wait()?.is_none(), "the worker ended too soon");
        sleep(Duration::from_millis(100)).await;
    }
    worker.kill().await?;

    println!(
        "\nIt is killed in a refund, and before it has told of an approval. Another takes over."
    );
    let office = open_office(service.client_builder(), folder.path()).await?;
    answer_all(&office, &MESSAGES).await;
    for reply in office.tell_of_approvals().await? {
        println!("  told of an approval: {}", reply.text());
    }

    println!("\nTicket 4 is canceled, and customer 1 asks to be erased.");
    office.cancel("customer-4/ticket-4").await?;
    answer_all(&office, &[("customer-4/ticket-4", "Any news?")]).await;
    println!(
        "  calls that can still be approved: {}",
        office.journal.deferred_calls().await?.len()
    );
    println!("  runs erased: {}", office.journal.erase("customer-1/").await?);

    let receipts: Vec<_> = bank.payments()?.into_iter().map(|(_, receipt)| receipt).collect();
    ensure!(receipts == ["refunded order 3", UNCONFIRMED], "the bank has paid {receipts:?}");
    println!("\ntasks:        {}\nrepeated:     nothing", service.tasks().len());
    Ok(())
}
