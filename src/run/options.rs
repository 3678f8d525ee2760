//! Settings for a run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::Polling;
use super::rounds::Grace;
use crate::task::Task;
use crate::tool::{HandlerResult, LoopSettings, ToolSet, loop_setters};

type OnStatus = Arc<dyn Fn(&Task) + Send + Sync>;
type OnCreated = Arc<dyn Fn(String) -> BoxFuture<'static, HandlerResult<()>> + Send + Sync>;

/// How [`Client::run_task`](crate::Client::run_task) drives a task.
///
/// Cheap to clone, so one value serves many runs.
///
/// ```
/// use std::time::Duration;
///
/// let options = aist_client::RunOptions::new()
///     .timeout(Duration::from_secs(120))
///     .max_rounds(5)
///     .on_status(|task| println!("{}", task.status));
/// ```
#[derive(Clone)]
#[must_use]
pub struct RunOptions {
    pub(super) shared: LoopSettings,
    pub(super) poll_interval: Duration,
    pub(super) polling: Polling,
    pub(super) max_rounds: u32,
    pub(super) answer_retries: u32,
    pub(super) grace: Grace,
    pub(super) detach_token: Option<CancellationToken>,
    pub(super) keep_task_on_error: bool,
    pub(super) cleanup_timeout: Duration,
    pub(super) on_status: Option<OnStatus>,
    pub(super) on_created: Option<OnCreated>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            shared: LoopSettings::default(),
            poll_interval: Duration::from_millis(1500),
            polling: Polling::fixed(),
            max_rounds: 10,
            answer_retries: 1,
            grace: Grace { polls: 3, time: Duration::from_secs(2) },
            detach_token: None,
            keep_task_on_error: false,
            cleanup_timeout: Duration::from_secs(5),
            on_status: None,
            on_created: None,
        }
    }
}

impl RunOptions {
    /// The defaults: no tools, a poll every 1500 ms, 10 rounds, and no timeout.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds tools: a list of [`Tool`](crate::Tool)s, whose definitions join the request's
    /// `client_tools`, or a [`HandlerMap`](crate::HandlerMap) for tools that the request defines.
    pub fn tools(mut self, tools: impl Into<ToolSet>) -> Self {
        self.shared.tools.append(tools.into());
        self
    }

    loop_setters!();

    /// The time between polls, or the longest such time if polling is adaptive. Default: 1500 ms.
    /// Less than 10 ms counts as 10 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval.max(Duration::from_millis(10));
        self
    }

    /// The schedule of polls. Default: [`Polling::fixed`].
    ///
    /// ```
    /// let options = aist_client::RunOptions::new().polling(aist_client::Polling::adaptive());
    /// ```
    pub fn polling(mut self, polling: Polling) -> Self {
        self.polling = polling;
        self
    }

    /// How many rounds of calls are answered. One more is an error, before its handlers run.
    /// Default: 10.
    pub fn max_rounds(mut self, limit: u32) -> Self {
        self.max_rounds = limit;
        self
    }

    /// How often [`Client::run_typed`](crate::Client::run_typed) asks again after an answer that
    /// does not fit. Default: 1.
    pub fn answer_retries(mut self, limit: u32) -> Self {
        self.answer_retries = limit;
        self
    }

    /// Called with the task after every poll, the last included. It must not block.
    pub fn on_status(mut self, observer: impl Fn(&Task) + Send + Sync + 'static) -> Self {
        self.on_status = Some(Arc::new(observer));
        self
    }

    /// Awaited with the new task's uuid before any tool runs. Save the uuid here, so that
    /// [`Client::resume_task`](crate::Client::resume_task) can go on after a restart. If the hook
    /// fails, the run ends with [`ErrorKind::OnCreated`](crate::ErrorKind::OnCreated).
    ///
    /// ```
    /// let options = aist_client::RunOptions::new()
    ///     .on_created(|uuid| async move { Ok(tokio::fs::write("task.uuid", uuid).await?) });
    /// ```
    pub fn on_created<F>(mut self, hook: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = HandlerResult<()>> + Send + 'static,
    {
        self.on_created = Some(Arc::new(move |uuid| Box::pin(hook(uuid))));
        self
    }

    /// Hands the task over when `token` fires, as for a deploy. The run starts no new round,
    /// finishes and submits the one under way, and returns
    /// [`ErrorKind::Detached`](crate::ErrorKind::Detached) with the uuid. The task stays alive.
    pub fn detach_token(mut self, token: CancellationToken) -> Self {
        self.detach_token = Some(token);
        self
    }

    /// Leaves the task as it is when the run ends early, even by the token or by being dropped, as
    /// the TypeScript SDK does. The task then holds one of the account's slots until you resume or
    /// cancel it. Default: `false`.
    pub fn keep_task_on_error(mut self, keep: bool) -> Self {
        self.keep_task_on_error = keep;
        self
    }

    /// How long a run that ended early waits for its task's cancel before it returns. The cancel
    /// then goes on in the background. Default: 5 s.
    pub fn cleanup_timeout(mut self, limit: Duration) -> Self {
        self.cleanup_timeout = limit;
        self
    }

    /// How long an interrupt that was already answered, or has no calls, is taken for a stale read.
    /// The run acts on it only when more than `polls` polls in a row have shown it, over at least
    /// `time`. Default: 3 polls and 2 s.
    ///
    /// A server that is stale for longer can make a handler run twice.
    pub fn stale_read_grace(mut self, polls: u32, time: Duration) -> Self {
        self.grace = Grace { polls, time };
        self
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("tools", &self.shared.tools)
            .field("timeout", &self.shared.timeout)
            .field("poll_interval", &self.poll_interval)
            .field("polling", &self.polling)
            .field("max_rounds", &self.max_rounds)
            .finish_non_exhaustive()
    }
}
