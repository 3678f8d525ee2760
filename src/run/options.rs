//! Settings for a run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::polling::Polling;
use crate::context::{Grace, RunContext};
use crate::lease::CleanupSettings;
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
    pub(crate) shared: LoopSettings,
    pub(super) poll_interval: Duration,
    pub(super) polling: Polling,
    pub(super) max_rounds: u32,
    pub(super) answer_retries: u32,
    pub(super) key: Option<String>,
    pub(super) grace: Grace,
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
            key: None,
            grace: Grace { polls: 3, time: Duration::from_secs(2) },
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
    ///
    /// Without it, the run has no handlers, and any call goes to [`on_missing_tool`](Self::on_missing_tool).
    ///
    /// ```
    /// use aist_client::{HandlerMap, RunOptions, Tool};
    ///
    /// let listed = RunOptions::new().tools([Tool::typed("ping", "Answers.", |(): ()| async { "pong" })]);
    /// let by_name = RunOptions::new().tools(HandlerMap::new().on("ping", |(): ()| async { "pong" }));
    /// ```
    pub fn tools(mut self, tools: impl Into<ToolSet>) -> Self {
        self.shared.tools.append(tools.into());
        self
    }

    loop_setters!("RunOptions");

    /// Names the run in the client's journal, so that it can be run again: in any process, the
    /// same key goes on with the same task, or returns its outcome. That holds until the key is forgotten
    /// or pruned, or its create is reported as lost.
    ///
    /// A keyed run that is dropped, or cannot reach the service, keeps its task for the next try. The
    /// key has 1 to 512 bytes, and needs a journal. [`resume_task`](crate::Client::resume_task) ignores
    /// it, since the uuid names the run.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// The time between polls, or the longest such time if polling is adaptive. Default: 1500 ms.
    /// Less than 10 ms counts as 10 ms.
    ///
    /// A poll that would miss the [timeout](Self::timeout) comes early. It can end the run, but starts no handler.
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

    /// How many rounds of calls are answered. If the model asks for one more, the run fails with
    /// [`MaxRounds`](crate::ErrorKind::MaxRounds) before those handlers run, and its task is canceled.
    ///
    /// Without it, the limit is 10.
    ///
    /// ```
    /// let options = aist_client::RunOptions::new().max_rounds(25);
    /// ```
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

    /// Called with the task after every poll, the last included. It must not block; a panic in it is
    /// ignored. A second call replaces the first observer.
    pub fn on_status(mut self, observer: impl Fn(&Task) + Send + Sync + 'static) -> Self {
        self.on_status = Some(Arc::new(observer));
        self
    }

    /// Awaited with the new task's uuid before any tool runs. Save the uuid here, so that
    /// [`Client::resume_task`](crate::Client::resume_task) can go on after a restart. If the hook
    /// fails, the run ends with [`ErrorKind::OnCreated`](crate::ErrorKind::OnCreated). A second call
    /// replaces the first hook.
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

    /// Hands the task over when `token` fires, as for a deploy. The task stays alive, and the run
    /// returns [`ErrorKind::Detached`](crate::ErrorKind::Detached) with the uuid.
    ///
    /// A round in which no handler has started is left for the resume. Any other is finished and
    /// submitted, and the run returns once a read shows that the task moved on, or the
    /// [grace](Self::stale_read_grace) is over. If that read shows the end, the task is returned.
    pub fn detach_token(mut self, token: CancellationToken) -> Self {
        self.shared.controls.detach_token = Some(token);
        self
    }

    /// Leaves the task as it is when the run ends early, even by the token or by being dropped, as
    /// the TypeScript SDK does. The task then holds one of the account's slots until you resume or
    /// cancel it. Default: `false`.
    pub fn keep_task_on_error(mut self, keep: bool) -> Self {
        self.keep_task_on_error = keep;
        self
    }

    /// How long a run that ended early waits for its clean-up before it returns: for a create in
    /// flight, and for the cancel. They then go on in the background. Default: 5 s.
    pub fn cleanup_timeout(mut self, limit: Duration) -> Self {
        self.cleanup_timeout = limit;
        self
    }

    /// Sets the *grace*: how long a surprising read is suspected of being out of date. The run
    /// believes it only when more than `polls` polls in a row have shown it, over at least `time`.
    /// Default: 3 polls and 2 s.
    ///
    /// It applies to an interrupt that was already answered or has no calls, to a resumed task's
    /// first interrupt, and to a 404 for a new task.
    ///
    /// A server that is stale for longer can make a handler run twice.
    pub fn stale_read_grace(mut self, polls: u32, time: Duration) -> Self {
        self.grace = Grace { polls, time };
        self
    }
}

impl RunOptions {
    pub(crate) fn new_context(&self) -> Arc<RunContext> {
        Arc::new(RunContext::new(self.shared.controls.clone()))
    }

    pub(crate) fn cleanup_settings(&self) -> CleanupSettings {
        CleanupSettings {
            timeout: self.cleanup_timeout,
            grace: self.grace,
            poll_interval: self.poll_interval,
        }
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("tools", &self.shared.tools)
            .field("timeout", &self.shared.controls.timeout)
            .field("poll_interval", &self.poll_interval)
            .field("polling", &self.polling)
            .field("max_rounds", &self.max_rounds)
            .finish_non_exhaustive()
    }
}
