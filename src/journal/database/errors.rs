//! Names a database's failures, and tells which of them may pass.

use tokio::time::error::Elapsed;

use crate::error::{Error, ErrorKind};

pub(in crate::journal) fn unusable(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Journal { problem: problem.into() })
}

pub(super) fn failed(error: sqlx::Error) -> Error {
    let (problem, may_pass) = match &error {
        sqlx::Error::Database(refusal) => {
            (refusal.message().into(), is_passing_code(&refusal.code().unwrap_or_default()))
        }
        sqlx::Error::PoolTimedOut => ("the database is locked, busy or out of reach".into(), true),
        sqlx::Error::Io(_) | sqlx::Error::Protocol(_) => (error.to_string(), true),
        _ => (error.to_string(), false),
    };
    unusable(problem).with_retry_advice(Some(may_pass)).caused_by(error)
}

pub(super) fn silent(elapsed: Elapsed) -> Error {
    unusable("the database does not answer").with_retry_advice(Some(true)).caused_by(elapsed)
}

pub(super) fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Journal { .. }) && error.is_transient()
}

/// Postgres's codes have five characters, and SQLite's are smaller numbers.
fn is_passing_code(code: &str) -> bool {
    const SQLITE_BUSY_LOCKED_OR_PROTOCOL: [u16; 3] = [5, 6, 15];
    // Connection, rollback, too many connections, lock timeout, shutdown, idle timeout, and a
    // server that is read-only during a failover.
    const POSTGRES: [&str; 7] = ["08", "40", "53300", "55P03", "57", "25P03", "25006"];
    if code.len() == 5 {
        POSTGRES.iter().any(|class| code.starts_with(class))
    } else {
        code.parse().is_ok_and(|code: u16| SQLITE_BUSY_LOCKED_OR_PROTOCOL.contains(&(code & 0xff)))
    }
}
