//! Runs a test in a process of its own, for what belongs to a whole process: its environment and its memory.

use std::env;
use std::process::Command;

const MARK: &str = "TEST_IS_CHILD";

pub(crate) fn is_child() -> bool {
    env::var_os(MARK).is_some()
}

/// A command that runs only the test with this name.
pub(crate) fn this_test(name: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg(name).env(MARK, "1");
    command
}

/// As [`this_test`], in a process that cannot allocate more than 512 MiB.
pub(crate) fn this_test_in_512_mib(name: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -d 524288 && exec "$@""#, "sh"]);
    command.arg(env::current_exe().unwrap()).arg(name).env(MARK, "1");
    command
}

pub(crate) async fn assert_passes(command: Command) {
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
    let shown = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(shown.contains("ok. 1 passed"), "{}: {shown}", output.status);
}
