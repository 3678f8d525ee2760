//! How a call ended.

use serde::{Serialize, Serializer};

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ToolOutcome {
    /// The handler returned content.
    Content,
    /// The handler returned a tool error.
    ToolError,
    /// The arguments did not pass validation, and the handler did not run.
    InvalidArguments,
    /// A guard refused, or the call repeats an earlier one, or nearly does. The handler did not run.
    Refused,
    /// The tool's own timeout passed.
    TimedOut,
    /// There is no such tool, and the model is told so.
    UnknownTool,
    /// A handler or a guard failed or panicked, or the content broke the output schema.
    Fault,
    /// The run ended while the call was under way. In a report it also marks a call in doubt that came from an
    /// earlier run, through a journal or a conversation.
    Abandoned,
    /// A guard deferred the call, and the handler did not run.
    Deferred,
}

impl ToolOutcome {
    /// A short name. Where the crate answers in the handler's place, it is the tool error's reason:
    /// `invalid_arguments`, `refused`, `deferred`, `timeout`, `unknown_tool` or `handler_failed`.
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
            Self::Deferred => "deferred",
        }
    }
}

/// As [`as_str`](Self::as_str).
impl Serialize for ToolOutcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
