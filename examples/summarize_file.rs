//! Uploads a file, asks for a summary, and saves any files in the answer.
//!
//! `cargo run --example summarize_file -- [FILE [OUTPUT_FOLDER]]`

mod common;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use aist_client::testing::Script;
use aist_client::{Polling, Progress, RunOptions, TaskRequest, text_input};
use indicatif::{ProgressBar, ProgressStyle};

#[tokio::main]
async fn main() -> ExitCode {
    common::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let server = common::server(fake_assistant()).await?;
    let client = server.builder.build()?;

    let upload = match env::args_os().nth(1) {
        Some(path) => client.upload_file(path),
        None => client.upload_bytes("notes.txt", "Buy tea.\nCall the plumber.\n"),
    };
    let file = upload.on_progress(progress_bar()?).send().await?;

    let request = TaskRequest::new(server.assistant_id, [text_input("Summarize this file."), file]);
    let task = client
        .run_task(request, RunOptions::new().polling(Polling::adaptive()))
        .await?
        .error_for_status()?;
    println!("{}", task.text());

    let folder = env::args_os().nth(2).map(PathBuf::from);
    for (number, file) in (1..).zip(task.files()) {
        println!("attached: {}", file.name().unwrap_or("a file with no name"));
        if let Some(folder) = &folder {
            // The server's name for the file is shown, and never used as a path.
            let path = folder.join(format!("attachment-{number}"));
            client.download_file(&file).on_progress(progress_bar()?).to_path(&path).await?;
            println!("saved as {}", path.display());
        }
    }
    Ok(())
}

/// The bar is cleared when the transfer drops it.
fn progress_bar() -> anyhow::Result<impl Fn(Progress)> {
    let style = ProgressStyle::with_template("{bar:40} {bytes} of {total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style);
    Ok(move |progress: Progress| {
        bar.set_length(progress.total.unwrap_or(progress.transferred));
        bar.set_position(progress.transferred);
    })
}

fn fake_assistant() -> Script {
    Script::new().then(|task| {
        let sizes = task
            .files
            .iter()
            .map(|file| format!("{} has {} bytes.", file.name, file.content.len()));
        let summary: String = sizes.collect();
        Script::new().reply(&summary).reply_file("summary.txt", summary)
    })
}
