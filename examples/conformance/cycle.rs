//! The routes as an application uses them, through the crate.

use aist_client::{
    CancellationToken, Client, Item, RunOptions, TaskRequest, Tool, Turn, text_input,
};
use anyhow::{Context, ensure};
use serde_json::json;

use crate::report::{finding, shape};
use crate::tasks::WAIT_LIMIT;

const FILE_TEXT: &str = "The word is heron.\n";

pub(crate) async fn run(
    client: &Client,
    assistant_id: u64,
    interrupt: &CancellationToken,
) -> anyhow::Result<()> {
    let tools = ["ping", "pong"]
        .map(|name| Tool::typed(name, "Answers.", |(): ()| async { "ok" }).read_only());
    let options =
        RunOptions::new().tools(tools).timeout(WAIT_LIMIT).cancellation_token(interrupt.clone());

    let request = TaskRequest::new(assistant_id, [text_input("Call `ping`, then say: done.")]);
    let task = client.run_task(request, options.clone()).await?.error_for_status()?;
    let turn = task.turn.as_ref().context("a completed task has no `turn`")?;
    finding("`run_task`", "completed");
    describe(turn);
    finding("Other fields and item types", format!("a completed task is {}", shape(&json!(task))));

    let many_turns =
        TaskRequest::new(assistant_id, [text_input("Say: done.")]).turns(vec![turn.clone(); 21]);
    let outcome = match client.run_task(many_turns, options.clone()).await {
        Ok(task) => format!("end as {}", task.status),
        Err(error) if error.status().is_some() => format!("are refused: {error}"),
        Err(error) => return Err(error.into()),
    };
    finding("Whether more than 20 turns are accepted", format!("21 turns {outcome}"));

    let item = client.upload_bytes("conformance.txt", FILE_TEXT).send().await?;
    let file = item.file().context("the upload gave no file")?;
    let mut copy = Vec::new();
    client.download_file(&file).to_writer(&mut copy).await?;
    ensure!(copy == FILE_TEXT.as_bytes(), "the download differs from the upload");
    finding("Upload and download", "the file came back as it was sent");

    let question = [text_input("Which word is in this file?"), item];
    let request = TaskRequest::new(assistant_id, question).turns(task.turn);
    client.run_task(request, options).await?.error_for_status()?;
    finding("`run_task` with the file and the earlier turn", "completed");
    Ok(())
}

fn describe(turn: &Turn) {
    let total = turn.as_json().get("metadata").and_then(|metadata| metadata.pointer("/cost/total"));
    finding("The type of `cost.total`", total.map_or_else(|| "absent".into(), shape));

    let output: Vec<Item> = turn.output().collect();
    let kinds: Vec<_> = output.iter().filter_map(Item::kind).collect();
    finding("Other fields and item types", format!("the output's items are {kinds:?}"));
}
