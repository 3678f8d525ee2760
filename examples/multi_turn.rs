//! A conversation that outlives the process: each run continues from the turns saved as JSON.
//!
//! `cargo run --example multi_turn -- [FILE [QUESTION...]]`

mod common;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use aist_client::testing::Script;
use aist_client::{RunOptions, TaskRequest, Turn, text_input};
use anyhow::Context;

#[tokio::main]
async fn main() -> ExitCode {
    common::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let file =
        env::args_os().nth(1).map_or_else(|| scratch.path().join("turns.json"), PathBuf::from);
    let mut questions: Vec<String> = env::args().skip(2).collect();
    if questions.is_empty() {
        questions = vec!["I am going to Kazan.".into(), "Where am I going?".into()];
    }

    let server = common::server(fake_assistant()).await?;
    let client = server.builder.build()?;
    for question in questions {
        let mut turns =
            load(&file).with_context(|| format!("cannot read turns from {}", file.display()))?;
        println!("> {question}");
        let request =
            TaskRequest::new(server.assistant_id, [text_input(question)]).turns(turns.clone());
        let task = client.run_task(request, RunOptions::new()).await?.error_for_status()?;
        println!("{}", task.text());
        turns.extend_from_slice(task.report().turns());
        fs::write(&file, serde_json::to_vec_pretty(&turns)?)
            .with_context(|| format!("cannot save turns to {}", file.display()))?;
    }
    Ok(())
}

fn load(file: &Path) -> anyhow::Result<Vec<Turn>> {
    if !file.try_exists()? {
        return Ok(Vec::new());
    }
    Ok(serde_json::from_str(&fs::read_to_string(file)?)?)
}

fn fake_assistant() -> Script {
    Script::new().reply_with(|task| {
        let first = task.request.turns.iter().flat_map(Turn::input).next();
        match first.as_ref().and_then(|item| item.text()) {
            Some(text) => format!("{} turn(s) ago you said: {text}", task.request.turns.len()),
            None => "Noted.".into(),
        }
    })
}
