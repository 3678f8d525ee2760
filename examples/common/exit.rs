//! How an example ends.

use std::process::ExitCode;

/// Prints a failure as one line, with its causes and without a backtrace.
pub(crate) fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
