//! What can go wrong, and what it leaves behind.

mod cleanup;
mod kind;

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

#[cfg(feature = "chat")]
use crate::task::Usage;
use crate::task::{RunReport, SharedReport, Task, TaskStatus, ToolCall, ToolResult};
use crate::text::excerpt;
pub use cleanup::Cleanup;
pub use kind::ErrorKind;

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The messages of `error` and of its causes, as one line.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |cause| cause.source());
    chain.map(|cause| excerpt(&cause.to_string())).collect::<Vec<_>>().join(": ")
}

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
///         _ if error.is_transient() && !error.may_have_created_task() => "try again",
///         _ => "report it",
///     }
/// }
/// ```
pub struct Error(Box<Inner>);

#[expect(clippy::struct_excessive_bools, reason = "they are separate facts, and no state machine")]
struct Inner {
    kind: ErrorKind,
    source: Option<BoxError>,
    /// A likely cause, or what to do, that the kind alone does not tell.
    hint: Option<Cow<'static, str>>,
    request_id: Option<String>,
    task_uuid: Option<String>,
    is_unclear_create: bool,
    cleanup: Cleanup,
    /// What the server said, beyond its status, about trying again.
    retry_advice: Option<bool>,
    report: SharedReport,
    last_task: Option<Task>,
    unsent_results: Vec<ToolResult>,
    unfinished_calls: Vec<ToolCall>,
    /// Whether a key leads back to the task, which changes the advice on a kept one.
    is_keyed: bool,
    is_key_spent: bool,
    is_key_conflict: bool,
    /// Whether this is the failure of an MCP call that surely did not run.
    is_unsent_call: bool,
    #[cfg(feature = "chat")]
    usage: Option<Usage>,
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

    /// The `x-request-id` or `request-id` of the reply that caused this error, if it had one. A provider's
    /// support asks for it, so the error's message shows it too.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// Whether the cause is temporary: a failed or stalled connection, HTTP 408, 429 or 5xx,
    /// a read that got no JSON, a journal out of reach, or a takeover. A server that says otherwise is
    /// believed, as when the quota is spent.
    ///
    /// That does not make a new run safe; see
    /// [`may_have_created_task`](Self::may_have_created_task).
    pub fn is_transient(&self) -> bool {
        self.0.retry_advice.unwrap_or(matches!(
            self.kind(),
            ErrorKind::Connect { .. }
                | ErrorKind::Transport { .. }
                | ErrorKind::Stalled { .. }
                | ErrorKind::TakenOver { .. }
                | ErrorKind::Api { status: 408 | 429 | 500..=599, .. }
        ))
    }

    /// Whether the failed run or create made a task, or may have.
    ///
    /// If not, nothing was billed and no handler ran, so the same request can be sent again. If so,
    /// and there is no [`task_uuid`](Self::task_uuid), the reply to the create was lost.
    ///
    /// The chat loop has no task, so there this is always `false`, even if handlers ran: see the
    /// [report](Self::report).
    pub fn may_have_created_task(&self) -> bool {
        self.0.task_uuid.is_some() || self.0.is_unclear_create || self.0.last_task.is_some()
    }

    /// Whether the run's key was used before with another assistant, input or turns. The kind is then
    /// [`InvalidInput`](ErrorKind::InvalidInput).
    pub fn is_key_conflict(&self) -> bool {
        self.0.is_key_conflict
    }

    /// Whether the run's key returns an error from now on, so that its job need not be delivered again.
    ///
    /// [`is_transient`](Self::is_transient) does not tell that: a 401 keeps its key, and a timeout spends
    /// it. This is `true` only once the journal has the error, so after `false` the next try may still get
    /// one. A [conflict](Self::is_key_conflict) spends no key, and a run without one has none to spend.
    pub fn is_key_spent(&self) -> bool {
        self.0.is_key_spent
    }

    /// What became of the run's task.
    pub fn cleanup(&self) -> Cleanup {
        self.0.cleanup
    }

    /// What the run did before it failed. It is empty for an error that came from no run.
    pub fn report(&self) -> &RunReport {
        self.0.report.get()
    }

    /// The results of the calls that finished in a run's last round, unless the service confirmed
    /// that it got them. Those calls have had their effects, though the run failed.
    pub fn unsent_results(&self) -> &[ToolResult] {
        &self.0.unsent_results
    }

    /// The calls whose handlers had started, and were dropped when the run ended. Each of them may
    /// have had its effect. The [report](Self::report) has these, and every other call in doubt.
    pub fn unfinished_calls(&self) -> &[ToolCall] {
        &self.0.unfinished_calls
    }

    /// A task that had ended although its run failed. Its answer was paid for, and you can still use it. It is
    /// one of these:
    ///
    /// - A task that completed just as its run was stopped, or timed out.
    /// - The last task that [`run_typed`](crate::Client::run_typed) saw end.
    /// - The task of a keyed run whose end the journal did not confirm.
    pub fn last_task(&self) -> Option<&Task> {
        self.0.last_task.as_ref()
    }

    /// The tokens that [`chat::execute`](crate::chat::execute) had used when it failed, summed over
    /// the replies that said. They were billed.
    ///
    /// Needs the feature `chat`.
    #[cfg(feature = "chat")]
    pub fn usage(&self) -> Option<Usage> {
        self.0.usage
    }

    /// Whether the request that failed with this error surely changed nothing on the server.
    pub(crate) fn had_no_effect(&self) -> bool {
        match self.kind() {
            ErrorKind::Api { status, .. } => matches!(status, 400..=407 | 409..=499),
            // Other redirects are also how some servers answer a POST that they carried out.
            ErrorKind::Redirect { status, .. } => matches!(status, 301 | 307 | 308),
            ErrorKind::InvalidInput { .. }
            | ErrorKind::TokenProvider { .. }
            | ErrorKind::Connect { .. }
            | ErrorKind::TakenOver { .. } => true,
            // A token or the timeout ends a create only between attempts, when none is in flight.
            _ => self.is_stop(),
        }
    }

    /// Whether one of the caller's tokens, or its timeout, caused this error.
    pub(crate) fn is_stop(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::Cancelled { .. } | ErrorKind::Detached { .. } | ErrorKind::Timeout { .. }
        )
    }

    /// Whether a handler failed because an MCP server may have run its call, and did not answer.
    pub(crate) fn is_lost_call(&self) -> bool {
        self.own_cause()
            .is_some_and(|cause| matches!(cause.kind(), ErrorKind::Mcp { may_have_run: true, .. }))
    }

    /// If a handler failed because an MCP server surely did not run its call: that failure.
    pub(crate) fn unsent_call(&self) -> Option<&Self> {
        self.own_cause().filter(|cause| cause.0.is_unsent_call)
    }

    fn own_cause(&self) -> Option<&Self> {
        self.0.source.as_ref()?.downcast_ref()
    }

    /// Whether a reply could not be read, and nothing says that the next will be the same.
    pub(crate) fn is_odd_reply(&self) -> bool {
        matches!(self.kind(), ErrorKind::Decode { .. }) && self.0.retry_advice != Some(false)
    }

    /// Whether the server does not know what was asked for, or has removed it.
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self.status(), Some(404 | 410))
    }

    /// Whether the service has answered, and neither time nor a new token is likely to change its answer.
    pub(crate) fn is_refusal(&self) -> bool {
        !self.is_transient() && !matches!(self.status(), None | Some(401))
    }

    pub(crate) fn is_unauthorized(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::Api { status: 401 | 403, .. } | ErrorKind::TokenProvider { .. }
        )
    }

    /// The source's message or, if there is none, this error's own. It is what a model is told.
    pub(crate) fn cause_message(&self) -> String {
        self.0.source.as_ref().map_or_else(|| self.to_string(), ToString::to_string)
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self.kind() {
            ErrorKind::Api { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub(crate) fn new(kind: ErrorKind) -> Self {
        Self(Box::new(Inner {
            kind,
            source: None,
            hint: None,
            request_id: None,
            task_uuid: None,
            is_unclear_create: false,
            cleanup: Cleanup::NotNeeded,
            retry_advice: None,
            report: SharedReport::default(),
            last_task: None,
            unsent_results: Vec::new(),
            unfinished_calls: Vec::new(),
            is_keyed: false,
            is_key_spent: false,
            is_key_conflict: false,
            is_unsent_call: false,
            #[cfg(feature = "chat")]
            usage: None,
        }))
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput { message: message.into() })
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn key_conflict() -> Self {
        let mut error = Self::invalid_input(
            "the key was used before with another assistant, input or turns; give each request a key of its own",
        );
        error.0.is_key_conflict = true;
        error
    }

    pub(crate) fn invalid_tool(tool: &str, problem: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidTool { tool: tool.into(), problem: problem.into() })
    }

    /// Wraps an I/O error. There is no path if it came from a download's writer.
    pub(crate) fn io(action: &'static str, path: Option<&Path>) -> impl Fn(io::Error) -> Self {
        move |error| {
            Self::new(ErrorKind::Io { action, path: path.map(Into::into) }).caused_by(error)
        }
    }

    pub(crate) fn caused_by(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub(crate) fn with_request_id(mut self, id: Option<String>) -> Self {
        self.0.request_id = id;
        self
    }

    /// Changes the kind. The old error becomes the source, unless a token or the timeout caused it.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn superseded_by(mut self, kind: ErrorKind) -> Self {
        let mut earlier = Self::new(std::mem::replace(&mut self.0.kind, kind));
        earlier.0.source = self.0.source.take();
        earlier.0.hint = self.0.hint.take();
        earlier.0.request_id = self.0.request_id.take();
        self.0.retry_advice = None;
        if earlier.is_stop() { self } else { self.caused_by(earlier) }
    }

    pub(crate) fn about_task(mut self, uuid: &str) -> Self {
        self.0.task_uuid = Some(uuid.into());
        self
    }

    pub(crate) fn after_unclear_create(mut self) -> Self {
        self.0.is_unclear_create = true;
        self
    }

    pub(crate) fn with_cleanup(mut self, cleanup: Cleanup) -> Self {
        self.0.cleanup = cleanup;
        self
    }

    pub(crate) fn with_retry_advice(mut self, advice: Option<bool>) -> Self {
        self.0.retry_advice = advice;
        self
    }

    #[cfg(feature = "chat")]
    pub(crate) fn with_usage(mut self, usage: Option<Usage>) -> Self {
        self.0.usage = usage;
        self
    }

    pub(crate) fn with_report(mut self, report: SharedReport) -> Self {
        if let Some(task) = &mut self.0.last_task {
            task.report = report.clone();
        }
        self.0.report = report;
        self
    }

    /// An error that has no report of its own gets the task's.
    pub(crate) fn with_last_task(mut self, task: Task) -> Self {
        self.0.report = self.0.report.or(&task.report);
        self.0.last_task.get_or_insert(task);
        self
    }

    pub(crate) fn with_unfinished_calls(mut self, calls: Vec<ToolCall>) -> Self {
        self.0.unfinished_calls.extend(calls);
        self
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn of_keyed_run(mut self, is_keyed: bool) -> Self {
        self.0.is_keyed = is_keyed;
        self
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn of_unsent_call(mut self) -> Self {
        self.0.is_unsent_call = true;
        self
    }

    pub(crate) fn with_key_spent(mut self, is_spent: bool) -> Self {
        self.0.is_key_spent = is_spent;
        self
    }

    pub(crate) fn with_unsent_results(mut self, results: Vec<ToolResult>) -> Self {
        self.0.unsent_results = results;
        self
    }
}

impl Task {
    /// The task, unless it failed or was canceled.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TaskFailed`], which still holds the task and its report.
    pub fn error_for_status(self) -> Result<Self> {
        if !self.has_failed() {
            return Ok(self);
        }
        let (uuid, report) = (self.uuid.clone(), self.report.clone());
        let error = Error::new(ErrorKind::TaskFailed { task: Box::new(self) });
        Err(error.about_task(&uuid).with_report(report))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind())?;
        if let Some(hint) = &self.0.hint {
            write!(f, "; {hint}")?;
        }
        if let Some(id) = self.request_id() {
            write!(f, " [request {id}]")?;
        }
        for call in self.unfinished_calls() {
            let tool = excerpt(&call.name);
            let id = excerpt(&call.id);
            write!(f, " [tool `{tool}` may have had its effect on call `{id}`]")?;
        }
        let has_unused_answer = |uuid| {
            let is_it = |task: &Task| task.uuid == uuid && task.status == TaskStatus::COMPLETED;
            self.last_task().is_some_and(is_it)
                && !matches!(self.kind(), ErrorKind::InvalidAnswer { .. })
        };
        match self.task_uuid() {
            Some(uuid) if has_unused_answer(uuid) => {
                write!(f, " [task {} had completed, and `last_task` has it]", excerpt(uuid))
            }
            Some(uuid) => {
                write!(f, " [task {}{}]", excerpt(uuid), self.cleanup().note(self.0.is_keyed))
            }
            None if self.0.is_unclear_create => f.write_str(" [a task may have been created]"),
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
