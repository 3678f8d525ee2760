//! What a run reports as it goes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use crate::error::Cleanup;
use crate::task::{ToolCall, ToolOutput};

/// Something that happened in a run; see [`RunOptions::on_event`](crate::RunOptions::on_event).
///
/// Rounds count from 1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// No slot is free, so the run waits for one.
    #[non_exhaustive]
    Queued {},
    /// The task exists.
    #[non_exhaustive]
    Created {
        /// The task's id.
        uuid: String,
    },
    /// A call is about to be validated, guarded and run.
    #[non_exhaustive]
    ToolStarted {
        /// The call, as the model made it.
        call: ToolCall,
        /// Its round.
        round: u32,
    },
    /// A call is over. Every call that started is reported here once.
    #[non_exhaustive]
    ToolFinished {
        /// The call, as the model made it.
        call: ToolCall,
        /// Its round.
        round: u32,
        /// How it ended.
        outcome: ToolOutcome,
        /// What the model will read, if the call gave it anything.
        output: Option<ToolOutput>,
        /// The time since it started, guards included.
        elapsed: Duration,
    },
    /// A round's results were accepted by the service or, in the chat loop, recorded for the next
    /// request.
    #[non_exhaustive]
    ResultsSent {
        /// The round that they answer.
        round: u32,
        /// How many there were.
        count: usize,
    },
    /// A request failed, and will be sent again.
    #[non_exhaustive]
    Retry {
        /// The failure's message.
        cause: String,
        /// The wait before the next attempt.
        delay: Duration,
    },
    /// The clean-up of a run that ended early is over. This can come after the run has returned or
    /// was dropped.
    #[non_exhaustive]
    Cleanup {
        /// The task's id, if it is known.
        uuid: Option<String>,
        /// How it went; never [`Cleanup::Pending`].
        outcome: Cleanup,
        /// If it failed, the failure's message.
        cause: Option<String>,
    },
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ToolOutcome {
    /// The handler gave content.
    Content,
    /// The handler gave a tool error.
    ToolError,
    /// The arguments did not pass validation, and the handler did not run.
    InvalidArguments,
    /// A guard refused, and the handler did not run.
    Refused,
    /// The tool's own timeout passed.
    TimedOut,
    /// There is no such tool, and the model is told so.
    UnknownTool,
    /// A handler or a guard failed or panicked, or the content broke the output schema.
    Fault,
    /// The run ended while the call was under way.
    Abandoned,
}

impl ToolOutcome {
    /// A short name. Where the crate answers in the handler's place, it is the tool error's reason:
    /// `invalid_arguments`, `refused`, `timeout`, `unknown_tool` or `handler_failed`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Content => "content",
            Self::ToolError => "tool_error",
            Self::InvalidArguments => "invalid_arguments",
            Self::Refused => "refused",
            Self::TimedOut => "timeout",
            Self::UnknownTool => "unknown_tool",
            Self::Fault => "handler_failed",
            Self::Abandoned => "abandoned",
        }
    }
}

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Where a run's events go.
#[derive(Clone, Default)]
pub(crate) struct Events(Option<Listener>);

impl Events {
    pub(crate) fn to(listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// The event is made only if someone listens.
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(listener) = &self.0 {
            // Events also come from clean-up and from `Drop`, which a panic must not cut short.
            let _ = catch_unwind(AssertUnwindSafe(|| listener(&event())));
        }
    }
}
