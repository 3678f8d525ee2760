//! Runs the examples as a user would.

use std::env;
use std::process::Stdio;

use aist_client::testing::FakeService;
use tokio::process::Command;

/// The example's binary, with none of the variables that could point it at a real server.
pub(crate) fn example(name: &str) -> Command {
    let test = env::current_exe().unwrap();
    let binary = test.with_file_name(format!("../examples/{name}{}", env::consts::EXE_SUFFIX));
    assert!(binary.exists(), "run `cargo build --examples` first; a plain `cargo test` does");
    let mut command = Command::new(binary);
    for (name, _) in env::vars_os() {
        if ["AIST_", "CHAT_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub(crate) fn example_on(name: &str, service: &FakeService) -> Command {
    let mut command = example(name);
    command
        .env("AIST_BASE_URL", service.url())
        .env("AIST_TOKEN", service.token())
        .env("AIST_ASSISTANT_ID", "7");
    command
}

/// The standard output of a command that must succeed.
pub(crate) async fn stdout(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The standard error of a command that must fail.
pub(crate) async fn failure(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

/// Presses Ctrl-C once `condition` holds, and waits for the command to fail.
#[cfg(unix)]
pub(crate) async fn interrupt_when(command: &mut Command, condition: impl Fn() -> bool) {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    super::until(condition).await;
    let interrupt = format!("kill -INT {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &interrupt]).status().await.unwrap().success());
    assert_eq!(child.wait().await.unwrap().code(), Some(1));
}
