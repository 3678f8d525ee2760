//! What can go wrong, and what it leaves behind.

use std::fmt;
use std::time::Duration;

use crate::task::{Task, TaskStatus};
use crate::text::excerpt;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure of this crate.
///
/// Match on [`kind`](Self::kind) for the cause. An underlying error, such as a handler's own, is
/// the [`source`](std::error::Error::source).
///
/// ```
/// use aist_client::{Error, ErrorKind};
///
/// fn advice(error: &Error) -> &'static str {
///     match error.kind() {
///         ErrorKind::Api { status: 401, .. } => "sign in again",
///         ErrorKind::Timeout { .. } => "ask a shorter question",
///         _ => "report it",
///     }
/// }
/// ```
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    source: Option<BoxError>,
    task_uuid: Option<String>,
}

/// The cause of an [`Error`].
///
/// A `route` is a request's method and path, such as `POST /api/tasks`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument cannot be used. Nothing was sent.
    #[error("{message}")]
    #[non_exhaustive]
    InvalidInput {
        /// What is wrong, and how to mend it.
        message: String,
    },
    /// A tool is wrongly defined. Nothing was sent.
    #[error("tool `{tool}` cannot be used: {problem}")]
    #[non_exhaustive]
    InvalidTool {
        /// The tool's name.
        tool: String,
        /// What is wrong with it.
        problem: String,
    },
    /// No connection was made, so the request surely had no effect.
    #[error("{route}: cannot connect to {origin}")]
    #[non_exhaustive]
    Connect {
        /// The request.
        route: String,
        /// The server's scheme, host and port.
        origin: String,
    },
    /// The connection broke or timed out. The request may have had its effect.
    #[error("{route}: the connection broke or timed out")]
    #[non_exhaustive]
    Transport {
        /// The request.
        route: String,
    },
    /// The server refused the request or failed on it.
    #[error("{route}: HTTP {status}: {message}{}", api_advice(*status, *retry_after))]
    #[non_exhaustive]
    Api {
        /// The request.
        route: String,
        /// The HTTP status.
        status: u16,
        /// The server's explanation, as one short line.
        message: String,
        /// The first 4 KiB of the reply.
        body: String,
        /// How long the server asked to be left alone.
        retry_after: Option<Duration>,
    },
    /// The server answered with a redirect. None is followed, since the token would go along.
    #[error(
        "{route}: HTTP {status} redirects to `{location}`; use that server's URL if you trust it"
    )]
    #[non_exhaustive]
    Redirect {
        /// The request.
        route: String,
        /// The HTTP status.
        status: u16,
        /// Where the redirect points.
        location: String,
    },
    /// A reply is larger than the client accepts.
    #[error(
        "{route}: the reply is over {limit} bytes; raise `max_reply_bytes` if that is expected"
    )]
    #[non_exhaustive]
    ReplyTooLarge {
        /// The request.
        route: String,
        /// The HTTP status.
        status: u16,
        /// The limit, in bytes.
        limit: usize,
    },
    /// A reply is not JSON, or not of the expected shape.
    #[error("{route}: HTTP {status}, but the reply is not as expected at `{path}`: {excerpt}")]
    #[non_exhaustive]
    Decode {
        /// The request.
        route: String,
        /// The HTTP status.
        status: u16,
        /// The field at fault, such as `pending_tool_calls[0].id`; `.` is the whole reply.
        path: String,
        /// The start of the reply.
        excerpt: String,
    },
    /// The model called a tool that has no handler. No handler of that round ran.
    #[error(
        "the model called `{tool}`, which has no handler (handlers: [{}]); add one, or set `on_missing_tool`",
        available.join(", ")
    )]
    #[non_exhaustive]
    MissingToolHandler {
        /// The name that the model used.
        tool: String,
        /// The names that have handlers.
        available: Vec<String>,
    },
    /// A handler or a guard failed or panicked, or a result broke its tool's output schema.
    #[error("tool `{tool}` failed on call `{call_id}`")]
    #[non_exhaustive]
    Handler {
        /// The tool's name.
        tool: String,
        /// The call's id.
        call_id: String,
    },
    /// The model asked for one more round of calls than allowed. That round did not run.
    #[error(
        "the model still calls tools after {limit} rounds; raise `max_rounds` if that is expected"
    )]
    #[non_exhaustive]
    MaxRounds {
        /// The number of rounds that were answered.
        limit: u32,
    },
    /// The deadline passed.
    #[error("timed out after {limit:?}{}", status_note(last_status.as_ref()))]
    #[non_exhaustive]
    Timeout {
        /// The time that was allowed.
        limit: Duration,
        /// The task's status at the last poll, if there was one.
        last_status: Option<TaskStatus>,
    },
    /// The cancellation token fired.
    #[error("stopped by the cancellation token")]
    #[non_exhaustive]
    Cancelled {},
    /// The task did not complete; see [`Task::error_for_status`].
    #[error(
        "the task's status is `{}`: {}",
        excerpt(task.status.as_str()),
        excerpt(task.error.as_deref().unwrap_or("the service gave no reason"))
    )]
    #[non_exhaustive]
    TaskFailed {
        /// The task as it ended.
        task: Box<Task>,
    },
    /// The answer is not the JSON that [`Task::json`] was asked for.
    #[error("the answer is not the expected JSON: {excerpt}")]
    #[non_exhaustive]
    InvalidAnswer {
        /// The start of the answer.
        excerpt: String,
    },
}

fn api_advice(status: u16, retry_after: Option<Duration>) -> String {
    match (status, retry_after) {
        (_, Some(wait)) => format!(" (the server asks to wait {} s)", wait.as_secs()),
        (401, None) => " (check that the token is right and has not expired)".into(),
        _ => String::new(),
    }
}

fn status_note(status: Option<&TaskStatus>) -> String {
    status.map_or_else(String::new, |status| {
        format!(" with the task in status `{}`", excerpt(status.as_str()))
    })
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The task that this error is about, once its uuid is known.
    pub fn task_uuid(&self) -> Option<&str> {
        self.0.task_uuid.as_deref()
    }

    /// The HTTP status of the reply that caused this error, if a reply did.
    pub fn status(&self) -> Option<u16> {
        match self.kind() {
            ErrorKind::Api { status, .. }
            | ErrorKind::Redirect { status, .. }
            | ErrorKind::ReplyTooLarge { status, .. }
            | ErrorKind::Decode { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub(crate) fn new(kind: ErrorKind) -> Self {
        Self(Box::new(Inner { kind, source: None, task_uuid: None }))
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput { message: message.into() })
    }

    pub(crate) fn invalid_tool(tool: &str, problem: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidTool { tool: tool.into(), problem: problem.into() })
    }

    pub(crate) fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    pub(crate) fn about_task(mut self, uuid: &str) -> Self {
        self.0.task_uuid = Some(uuid.into());
        self
    }

    /// Lets a timeout name the status that the task was stuck in.
    pub(crate) fn with_last_status(mut self, status: Option<TaskStatus>) -> Self {
        if let ErrorKind::Timeout { last_status, .. } = &mut self.0.kind {
            *last_status = status;
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind())?;
        match self.task_uuid() {
            Some(uuid) => write!(f, " [task {}]", excerpt(uuid)),
            None => Ok(()),
        }
    }
}

/// Leads with the message, since this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("message", &self.to_string())
            .field("kind", self.kind())
            .field("source", &self.0.source)
            .finish_non_exhaustive()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
