//! What a run reports as it goes.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::run_id::RunId;
use crate::error::Cleanup;
use crate::task::{ToolCall, ToolOutcome, ToolOutput};

/// Something that happened in a run; see [`RunOptions::on_event`](crate::RunOptions::on_event).
///
/// Rounds count from 1. As JSON an event is one flat object, with its times in milliseconds:
///
/// ```json
/// { "type": "results_sent", "run_id": "5f0c…", "task_uuid": "550e…", "round": 1, "count": 2 }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// No slot is free, so the run waits for one.
    #[non_exhaustive]
    Queued {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
    },
    /// The run had ended before, and the journal returns its outcome. Nothing is sent or billed.
    #[non_exhaustive]
    Replayed {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
    },
    /// The task exists.
    #[non_exhaustive]
    Created {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
        /// The task's id.
        uuid: String,
    },
    /// A call is about to be validated, guarded and run.
    #[non_exhaustive]
    ToolStarted {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
        /// The call, as the model made it.
        call: ToolCall,
        /// Its round.
        round: u32,
    },
    /// A call is over. Every call that started is reported here once.
    #[non_exhaustive]
    ToolFinished {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
        /// The call, as the model made it.
        call: ToolCall,
        /// The name of the tool that the model meant.
        tool: String,
        /// Its round.
        round: u32,
        /// How it ended.
        outcome: ToolOutcome,
        /// Whether it may or may not have had its effect. A later repeat can settle that.
        is_in_doubt: bool,
        /// What the model will read, if the call gave it anything.
        output: Option<ToolOutput>,
        /// The time since it started, guards included.
        #[serde(rename = "elapsed_ms", serialize_with = "as_millis")]
        elapsed: Duration,
    },
    /// A round's results were accepted by the service or, in the chat loop, recorded for the next
    /// request.
    #[non_exhaustive]
    ResultsSent {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
        /// The round that they answer.
        round: u32,
        /// How many there were.
        count: usize,
    },
    /// A request failed, and will be sent again.
    #[non_exhaustive]
    Retry {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
        /// The failure's message.
        cause: String,
        /// The wait before the next attempt.
        #[serde(rename = "delay_ms", serialize_with = "as_millis")]
        delay: Duration,
    },
    /// The clean-up of a run that ended early is over. This can come after the run has returned or
    /// was dropped.
    #[non_exhaustive]
    Cleanup {
        /// Whose event this is.
        #[serde(flatten)]
        origin: EventOrigin,
        /// The task's id, if it is known.
        uuid: Option<String>,
        /// How it went; never [`Cleanup::Pending`].
        outcome: Cleanup,
        /// If it failed, the failure's message.
        cause: Option<String>,
    },
}

/// The run and the task that an [`Event`] belongs to. Read it with [`Event::run_id`],
/// [`Event::task_uuid`] and [`Event::key`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EventOrigin {
    pub(crate) run_id: RunId,
    pub(crate) task_uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
}

impl Event {
    /// The same for every event of one run or chat, and for no other.
    pub fn run_id(&self) -> RunId {
        self.origin().run_id
    }

    /// The task's id, once it is known. The chat loop has no task.
    pub fn task_uuid(&self) -> Option<&str> {
        self.origin().task_uuid.as_deref()
    }

    /// The run's key, if it has one.
    pub fn key(&self) -> Option<&str> {
        self.origin().key.as_deref()
    }

    fn origin(&self) -> &EventOrigin {
        match self {
            Self::Queued { origin }
            | Self::Replayed { origin }
            | Self::Created { origin, .. }
            | Self::ToolStarted { origin, .. }
            | Self::ToolFinished { origin, .. }
            | Self::ResultsSent { origin, .. }
            | Self::Retry { origin, .. }
            | Self::Cleanup { origin, .. } => origin,
        }
    }
}

fn as_millis<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(time.as_millis().try_into().unwrap_or(u64::MAX))
}
