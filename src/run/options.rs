//! Settings for a run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::task::{Task, ToolCall};
use crate::tool::{Dispatcher, IntoToolOutput, ToolSet};

type OnStatus = Arc<dyn Fn(&Task) + Send + Sync>;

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
    pub(super) tools: Dispatcher,
    pub(super) timeout: Option<Duration>,
    pub(super) cancellation_token: Option<CancellationToken>,
    pub(super) poll_interval: Duration,
    pub(super) max_rounds: u32,
    pub(super) on_status: Option<OnStatus>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            tools: Dispatcher::default(),
            timeout: None,
            cancellation_token: None,
            poll_interval: Duration::from_millis(1500),
            max_rounds: 10,
            on_status: None,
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
        self.tools.tools = tools.into();
        self
    }

    /// Answers the calls that have no handler.
    pub fn on_missing_tool<F>(
        mut self,
        answer: impl Fn(ToolCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoToolOutput> + Send + 'static,
    {
        self.tools.fallback = Some(Arc::new(move |call| {
            let work = answer(call);
            Box::pin(async { work.await.into_tool_output() })
        }));
        self
    }

    /// The time between polls. Default: 1500 ms. Less than 10 ms counts as 10 ms.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval.max(Duration::from_millis(10));
        self
    }

    /// One deadline over the whole run: requests, retries, sleeps, guards and handlers. It starts
    /// when the run gets its slot. Default: none.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Stops the run when `token` fires. If it has fired already, nothing is sent.
    pub fn cancellation_token(mut self, token: CancellationToken) -> Self {
        self.cancellation_token = Some(token);
        self
    }

    /// How many rounds of calls are answered. One more is an error, before its handlers run.
    /// Default: 10.
    pub fn max_rounds(mut self, limit: u32) -> Self {
        self.max_rounds = limit;
        self
    }

    /// Called with the task after every poll, the last included. It must not block.
    pub fn on_status(mut self, observer: impl Fn(&Task) + Send + Sync + 'static) -> Self {
        self.on_status = Some(Arc::new(observer));
        self
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("timeout", &self.timeout)
            .field("poll_interval", &self.poll_interval)
            .field("max_rounds", &self.max_rounds)
            .finish_non_exhaustive()
    }
}
