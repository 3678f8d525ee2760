//! The stored form of the error that ended a run, so that its key can return it again.

use std::error::Error as _;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Cleanup, Error, ErrorKind, with_causes};
use crate::task::{TaskStatus, ToolCall};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::journal) struct RunFailure {
    #[serde(flatten)]
    kind: Kind,
    /// The messages of the error's sources.
    cause: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unfinished_calls: Vec<ToolCall>,
    /// Whether a task may still be active, since its uuid never arrived or its cancel was given up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    may_have_left_task: bool,
}

/// Declares the kinds that are stored field by field, and the conversions both ways.
macro_rules! stored_kinds {
    ($($name:ident { $($(#[$rule:meta])* $field:ident: $type:ty),* }),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        enum Kind {
            $($name { $($(#[$rule])* $field: $type),* },)*
        }

        impl Kind {
            fn of(kind: &ErrorKind) -> Option<Self> {
                match kind {
                    $(ErrorKind::$name { $($field),* } => Some(Self::$name { $($field: Clone::clone($field)),* }),)*
                    _ => None,
                }
            }

            fn into_error_kind(self) -> ErrorKind {
                match self {
                    $(Self::$name { $($field),* } => ErrorKind::$name { $($field),* },)*
                }
            }
        }
    };
}

stored_kinds! {
    Abandoned { #[serde(skip)] had_calls: bool },
    Api { route: String, status: u16, message: String, body: String, retry_after: Option<Duration> },
    Cancelled { #[serde(default)] by_key: bool },
    Decode { route: String, status: u16, path: String, excerpt: String },
    EmptyInterrupt {},
    Handler { tool: String, call_id: String },
    InvalidInput { message: String },
    MaxRounds { limit: u32 },
    MissingToolHandler { tool: String, available: Vec<String> },
    OnCreated {},
    OutcomeUnknown { tool: String, call_id: String, idempotency_key: String },
    Redirect { route: String, status: u16, location: String },
    ReplyTooLarge { route: String, status: u16, limit: usize },
    ResultsIgnored { sends: u32 },
    Timeout { limit: Duration, last_status: Option<TaskStatus>, last_failure: Option<String> },
}

impl Default for Kind {
    fn default() -> Self {
        Self::Abandoned { had_calls: false }
    }
}

impl RunFailure {
    /// Any other kind ends only a run with no key, which counts as abandoned for that cause.
    pub(in crate::journal) fn of(error: &Error) -> Self {
        let kind = Kind::of(error.kind());
        let first = if kind.is_some() { error.source() } else { Some(error as _) };
        Self {
            kind: kind.unwrap_or_default(),
            cause: first.map(with_causes),
            request_id: error.request_id().map(Into::into),
            unfinished_calls: error.unfinished_calls().to_vec(),
            may_have_left_task: false,
        }
    }

    /// Adds whether the run had made any call, which decides the advice on an abandoned one.
    pub(in crate::journal) fn after_calls(mut self, any: bool) -> Self {
        if let Kind::Abandoned { had_calls } = &mut self.kind {
            *had_calls = any;
        }
        self
    }

    pub(in crate::journal) fn leaving_task(mut self, may_have_left: bool) -> Self {
        self.may_have_left_task |= may_have_left;
        self
    }

    /// Never transient, since trying again returns the same.
    pub(in crate::journal) fn into_error(self, task_uuid: Option<&str>) -> Error {
        let mut error = Error::new(self.kind.into_error_kind())
            .with_request_id(self.request_id)
            .with_unfinished_calls(self.unfinished_calls)
            .with_retry_advice(Some(false));
        if let Some(cause) = self.cause {
            error = error.caused_by(cause);
        }
        match task_uuid {
            _ if !self.may_have_left_task => error,
            Some(uuid) => error.about_task(uuid).with_cleanup(Cleanup::Failed),
            None => error.after_unclear_create(),
        }
    }
}
