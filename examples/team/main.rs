//! A coordinator that winds a team down: typed tools, shared state, an output schema and a guard.
//!
//! Its jobs are the Unix commands `true` and `sleep`, and its folder is a temporary one.

mod jobs;
mod roster;
mod tools;
mod workspace;

use std::time::Duration;

use aist_client::testing::{FakeService, FakeTask, Script};
use aist_client::{Event, RunOptions, TaskRequest, ToolCall, text_input};
use serde_json::{Value, json};

use workspace::Workspace;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let parent = tempfile::tempdir()?;
    let service = FakeService::start(assistant()).await;
    let client = service.client_builder().build()?;

    let options = RunOptions::new()
        .tools(tools::all())
        .state(Workspace::busy(parent.path()).await?)
        .poll_interval(Duration::from_millis(100))
        .on_event(show);
    let request = TaskRequest::new(1, [text_input("The release is off. Delete the team.")]);
    println!("{}", client.run_task(request, options).await?.error_for_status()?.text());
    println!("Team folders left: {}", parent.path().read_dir()?.count());
    Ok(())
}

fn show(event: &Event) {
    match event {
        Event::ToolStarted { call, .. } => println!("-> {} {}", call.name, call.arguments),
        Event::ToolFinished { outcome, output: Some(output), .. } => {
            println!("<- {}: {}", outcome.as_str(), output.text());
        }
        _ => {}
    }
}

fn assistant() -> Script {
    Script::new()
        .call("team_delete", json!({}))
        .call("task_list", json!({}))
        .then(stop_what_is_running)
        .call("team_delete", json!({}))
        .reply_with(|task| format!("Report: {}.", last_text(task)))
}

fn stop_what_is_running(task: &FakeTask) -> Script {
    let list: Value = serde_json::from_str(last_text(task)).unwrap_or_default();
    let listed = list["tasks"].as_array().into_iter().flatten();
    let running = listed.filter(|job| job["status"] == "running").enumerate();
    Script::new().calls(running.map(|(index, job)| {
        ToolCall::new(format!("stop-{index}"), "task_stop", json!({ "task_id": job["id"] }))
    }))
}

fn last_text(task: &FakeTask) -> &str {
    task.last_output().map_or("", |output| output.text())
}
