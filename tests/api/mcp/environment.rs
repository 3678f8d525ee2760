//! A child gets what its `Command` sets and a few harmless variables, and none of the application's secrets.

use std::process::Command;

use aist_client::mcp::McpServer;

use crate::support::child::{assert_passes, is_child, this_test};
use crate::support::*;

/// What a child sees of three variables, from the standard error that its failure shows.
async fn seen_by(configure: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let mut command = Command::new("/bin/sh");
    configure(command.args(["-c", r#"echo "<$DATABASE_URL|$API_KEY|$LANG>" >&2"#]));
    McpServer::spawn(command).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_child_inherits_no_secret_and_a_cleared_command_stays_clear() {
    if !is_child() {
        let mut command = this_test("a_child_inherits_no_secret");
        command.envs([("DATABASE_URL", "secret"), ("API_KEY", "secret"), ("LANG", "C")]);
        return assert_passes(command).await;
    }
    assert_mentions(seen_by(|command| command).await, &["<||C>"]);
    assert_mentions(seen_by(|command| command.env("API_KEY", "given")).await, &["<|given|C>"]);
    assert_mentions(seen_by(Command::env_clear).await, &["<||>"]);
}
