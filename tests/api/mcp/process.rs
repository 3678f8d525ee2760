//! A child that misbehaves returns an error that names it, and no child outlives its tools.

use std::process::Command;

use aist_client::ToolContext;
use aist_client::mcp::McpServer;
use serde_json::{Value, json};

use super::raw::is_alive;
use super::{call, named, test_server};
use crate::support::example::{example, stdout};
use crate::support::*;

#[tokio::test]
async fn a_server_that_does_not_start_is_named_with_its_stderr() {
    assert_mentions(
        McpServer::spawn(Command::new("no-such-server")).await.unwrap_err(),
        &["`no-such-server` cannot be started"],
    );
    for (script, limit, cause) in [
        ("exit 7", HOUR, "exit status: 7"),
        ("echo Welcome!; exit 1", HOUR, "Welcome!"),
        ("exec sleep 60", 50 * TICK, "startup_timeout"),
    ] {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("seq 9999 >&2; echo no config >&2; {script}")]);
        let error = McpServer::builder().startup_timeout(limit).spawn(command).await.unwrap_err();
        assert_mentions(&error, &["`sh`", cause, "9999 no config"]);
        assert!(error.to_string().len() < 1500);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_that_is_gone_before_the_first_write_has_its_output_shown() {
    use std::os::fd::{FromRawFd, OwnedFd};
    use std::os::unix::process::CommandExt;

    let close_input = || {
        // SAFETY: nothing else in the child uses its standard input.
        drop(unsafe { OwnedFd::from_raw_fd(0) });
        Ok(())
    };
    let mut command = Command::new("echo");
    // SAFETY: closing a descriptor neither allocates nor takes a lock.
    unsafe { command.arg("Welcome!").pre_exec(close_input) };
    assert_mentions(McpServer::spawn(command).await.unwrap_err(), &["Welcome!"]);
}

#[tokio::test]
async fn a_death_in_a_call_is_a_fault() {
    let tools = test_server(McpServer::builder()).await;
    let error = named(&tools, "die").call(json!({}), ToolContext::new()).await.unwrap_err();
    assert_mentions(with_causes(error), &["test_mcp_server", "exit status: 3", "out of cheese"]);
}

#[tokio::test]
async fn the_child_ends_with_its_last_tool() {
    let last = [named(&test_server(McpServer::builder()).await, "list_state").clone()];
    let state: Value = call(&last, "list_state", json!({})).await.text().parse().unwrap();
    let pid = state["pid"].to_string();
    assert!(is_alive(&pid));
    drop(last);
    until(|| !is_alive(&pid)).await;
}

#[tokio::test]
async fn the_children_of_a_wrapper_are_asked_to_end_and_then_killed() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap_or_default();
    let stubborn = "trap 'echo asked > term' TERM; echo $$ > pid; while :; do sleep 0.1; done";
    let mut command = Command::new("sh");
    command.args(["-c", r#"sh -c "$1" & "$2""#, "sh", stubborn]).current_dir(folder.path());
    command.arg(example("test_mcp_server").as_std().get_program());
    let server = McpServer::spawn(command).await.unwrap();
    until(|| read("pid").ends_with('\n')).await;
    drop(server);
    until(|| !is_alive(read("pid").trim())).await;
    assert_eq!(read("term"), "asked\n");
}

#[tokio::test]
async fn the_example_runs_a_task_and_its_child_does_not_get_the_token() {
    let (service, _) = fake(
        aist_client::testing::Script::new()
            .call("list_state", json!({}))
            .reply_with(|task| task.outputs()[0].text().into()),
    )
    .await;
    let mut command = crate::support::example::example_on("mcp", &service);
    command.arg(example("test_mcp_server").as_std().get_program());
    assert_mentions(stdout(&mut command).await, &["list_state({}): content", r#""token":null"#]);
}
