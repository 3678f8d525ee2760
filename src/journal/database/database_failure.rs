//! Names a database's failures, and tells which of them are transient.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Error, ErrorKind};

/// A lock is waited for this long, even by a caller that retries no other failure.
pub(super) const LOCK_WAIT: Duration = Duration::from_secs(5);

pub(in crate::journal) fn unusable(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Journal { problem: problem.into() })
}

/// A failure that can also be given to the jobs that wait behind the one that met it.
#[derive(Clone)]
pub(super) struct DatabaseFailure {
    pub(super) kind: FailureKind,
    pub(super) problem: String,
    source: Option<Arc<sqlx::Error>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FailureKind {
    /// The connection broke, or the server cannot serve it now. A new connection may work.
    Broken,
    /// No answer came in time.
    Silent,
    /// The server ended a transaction that took too long to send or to receive. The link is slow, or this
    /// process was frozen.
    TooSlow,
    /// The server refuses a new connection, and serves those that it has.
    TooManyConnections,
    /// Another transaction held a lock for the whole wait.
    Locked,
    /// Nothing can be written until a person makes room.
    Full,
    /// The same statements would be refused again.
    Refused,
}

impl DatabaseFailure {
    pub(super) fn silent() -> Self {
        let problem = "the database does not answer".into();
        Self { kind: FailureKind::Silent, problem, source: None }
    }

    /// `explain` returns the kind of a database's own error code, and any advice on it.
    pub(super) fn new(
        error: sqlx::Error,
        explain: fn(&str) -> (FailureKind, &'static str),
    ) -> Self {
        let (kind, problem) = match &error {
            sqlx::Error::Database(refusal) => {
                let (kind, advice) = explain(&refusal.code().unwrap_or_default());
                (kind, [refusal.message(), advice].concat())
            }
            sqlx::Error::Io(_) | sqlx::Error::Protocol(_) => {
                (FailureKind::Broken, error.to_string())
            }
            _ => (FailureKind::Refused, error.to_string()),
        };
        Self { kind, problem, source: Some(Arc::new(error)) }
    }

    pub(super) fn is_link_lost(&self) -> bool {
        matches!(self.kind, FailureKind::Broken | FailureKind::Silent)
    }

    pub(super) fn is_transient(&self) -> bool {
        !matches!(self.kind, FailureKind::Full | FailureKind::Refused)
    }
}

impl From<DatabaseFailure> for Error {
    fn from(failure: DatabaseFailure) -> Self {
        let advice = Some(failure.is_transient());
        let error = unusable(failure.problem).with_retry_advice(advice);
        match failure.source {
            Some(source) => error.caused_by(source),
            None => error,
        }
    }
}
