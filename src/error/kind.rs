//! The causes of errors, and their messages.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::task::{Task, TaskStatus};
use crate::text::excerpt;

/// The cause of an [`Error`](crate::Error).
///
/// A `route` is a request's method and path, such as `POST /api/tasks`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument cannot be used, or cannot be used now. Nothing was done, unless the message says
    /// otherwise, as it does when an approval begins during an erasure.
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
    /// The token provider failed, took too long, or gave no usable token.
    #[error("the token provider gave no token")]
    #[non_exhaustive]
    TokenProvider {},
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
    /// An upload or a download made no progress for too long.
    #[error("{route}: nothing moved for {limit:?}; raise `stall_timeout` if that is expected")]
    #[non_exhaustive]
    Stalled {
        /// The request.
        route: String,
        /// The stall timeout.
        limit: Duration,
    },
    /// A local file, or a download's writer, failed. The source is a [`std::io::Error`].
    #[error("cannot {action} {}", io_target(path.as_deref()))]
    #[non_exhaustive]
    Io {
        /// `read` or `write`.
        action: &'static str,
        /// The file, unless it was a writer that failed.
        path: Option<PathBuf>,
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
    #[error("{route}: the reply is over {limit} bytes")]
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
        /// The start of the reply, or why none of it can be read.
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
    /// A handler or a guard asked for state that the run was not given.
    #[error("the run has no state of type `{type_name}`; add it with `state` on the options")]
    #[non_exhaustive]
    MissingState {
        /// The type that was asked for.
        type_name: &'static str,
    },
    /// The `on_created` hook failed or panicked. No tool ran.
    #[error("the `on_created` hook failed")]
    #[non_exhaustive]
    OnCreated {},
    /// The task is interrupted, and stays so, but names no call to answer.
    #[error("the task is interrupted but lists no tool calls, so nothing can move it on")]
    #[non_exhaustive]
    EmptyInterrupt {},
    /// The service accepted a round's results, yet keeps asking for them.
    #[error("the task still waits on the same calls, though their results were sent {sends} times")]
    #[non_exhaustive]
    ResultsIgnored {
        /// How often the results were sent.
        sends: u32,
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
    /// The chat loop asked as often as allowed, and every reply had calls.
    #[error(
        "the model still calls tools after {limit} requests, and may be stuck in a cycle; raise `max_iterations` if it is not"
    )]
    #[non_exhaustive]
    MaxIterations {
        /// The number of requests that were made.
        limit: u32,
    },
    /// The least that the chat loop must send is over its token budget.
    #[error(
        "the system messages, tools and current turn need about {needed} tokens, but the budget is {budget}; raise it, or set `max_result_bytes`"
    )]
    #[non_exhaustive]
    ContextOverflow {
        /// The estimate for what cannot be dropped.
        needed: usize,
        /// The budget.
        budget: usize,
    },
    /// A context policy of your own failed.
    #[error("the context policy failed")]
    #[non_exhaustive]
    ContextPolicy {},
    /// A chat provider of your own failed.
    #[error("the chat provider failed")]
    #[non_exhaustive]
    Provider {},
    /// The deadline passed.
    #[error("timed out after {limit:?}{}{}", status_note(last_status.as_ref()), failure_note(last_failure.as_deref()))]
    #[non_exhaustive]
    Timeout {
        /// The time that was allowed.
        limit: Duration,
        /// The task's status at the last poll, if there was one.
        last_status: Option<TaskStatus>,
        /// The message of the failure that the run was waiting out, if it was.
        last_failure: Option<String>,
    },
    /// The cancellation token fired, or the run's key was canceled.
    #[error("stopped by {}", if *by_key { "`cancel_run`" } else { "the cancellation token" })]
    #[non_exhaustive]
    Cancelled {
        /// Whether it was `Client::cancel_run`.
        by_key: bool,
    },
    /// The detach token fired. If the error has a task uuid, the task is alive and can be resumed.
    #[error("stopped by the detach token")]
    #[non_exhaustive]
    Detached {},
    /// The journal cannot be opened, read or written. No handler started unrecorded, and a keyed run
    /// keeps its task for the next try.
    #[error("the journal cannot be used: {problem}")]
    #[non_exhaustive]
    Journal {
        /// What is wrong. It holds no password.
        problem: String,
    },
    /// Nobody knows whether a call had its effect: its process died or let go of the run, or its MCP
    /// server did not answer. It was not run again.
    #[error(
        "tool `{tool}` started on call `{call_id}` but left no result, so it may or may not have had its effect; look for the idempotency key {idempotency_key}, and tell `resolve_call` what you find"
    )]
    #[non_exhaustive]
    OutcomeUnknown {
        /// The tool's name.
        tool: String,
        /// The call's id.
        call_id: String,
        /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) gave the handler.
        idempotency_key: String,
    },
    /// An earlier try with this key ended during its create, so a task may exist that nobody can name.
    /// No handler ran. The key is free again.
    #[error("an earlier try with this key ended during its create; run it again to start anew")]
    #[non_exhaustive]
    CreateLost {},
    /// This process was silent for too long, and another took the run over. Running it again with the
    /// same key returns its outcome.
    #[error("another process took the run over; run it again with the same key for its outcome")]
    #[non_exhaustive]
    TakenOver {},
    /// The run was dropped or had no owner for too long, so its task was canceled.
    #[error("the run was abandoned{}", abandoned_advice(*had_calls))]
    #[non_exhaustive]
    Abandoned {
        /// Whether any of its calls had started or was answered. A new task would make them again.
        had_calls: bool,
    },
    /// The key's run has ended, and what it stored was erased.
    #[error("the key's run has ended, and its outcome was erased")]
    #[non_exhaustive]
    Erased {},
    /// A deferred call cannot be approved once it was denied, nor denied once it was approved.
    #[error("the call was {} already", if *was_approved { "approved" } else { "denied" })]
    #[non_exhaustive]
    AlreadyDecided {
        /// Which way it was decided.
        was_approved: bool,
    },
    /// An MCP server cannot be started or reached, has ended, or breaks the protocol.
    #[error("the MCP server `{server}` {problem}{}", stderr_note(stderr))]
    #[non_exhaustive]
    Mcp {
        /// Its program or its URL, without the arguments or the query, which may hold secrets.
        server: String,
        /// What went wrong.
        problem: String,
        /// The end of what it wrote to its standard error.
        stderr: String,
        /// Whether a call got no answer after it may have reached the server, and so may have had
        /// its effect.
        may_have_run: bool,
    },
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

fn abandoned_advice(had_calls: bool) -> &'static str {
    if had_calls {
        " after some of its calls; see with `find_runs` what was done, and ask for the rest under a new key"
    } else {
        " before any call; forget its key to start anew"
    }
}

fn io_target(path: Option<&Path>) -> String {
    path.map_or_else(|| "the download".into(), |path| format!("`{}`", path.display()))
}

fn status_note(status: Option<&TaskStatus>) -> String {
    status.map_or_else(String::new, |status| {
        format!(" with the task in status `{}`", excerpt(status.as_str()))
    })
}

fn failure_note(failure: Option<&str>) -> String {
    failure.map_or_else(String::new, |failure| format!(", while waiting out: {failure}"))
}

fn stderr_note(stderr: &str) -> String {
    if stderr.is_empty() {
        String::new()
    } else {
        format!("; its stderr ends: {}", stderr.replace(char::is_control, " "))
    }
}
