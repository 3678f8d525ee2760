//! What came of a call, and the tool errors that the crate gives in a handler's place.

use crate::context::ToolOutcome;
use crate::lease::Deferral;
use crate::task::ToolOutput;

pub(super) struct CallAnswer {
    pub(super) outcome: ToolOutcome,
    pub(super) output: ToolOutput,
    pub(super) deferral: Option<Box<Deferral>>,
    /// Whether the output already says that the call may have had its effect.
    has_warning: bool,
}

impl CallAnswer {
    /// A handler's own output.
    pub(super) fn given(output: ToolOutput) -> Self {
        let outcome = if output.is_error() { ToolOutcome::ToolError } else { ToolOutcome::Content };
        Self { outcome, output, deferral: None, has_warning: false }
    }

    /// An output that a look-up or a person has found, or that an earlier call has.
    pub(super) fn found(output: ToolOutput) -> Self {
        if output.reason() == Some(ToolOutcome::Deferred.as_str()) {
            Self::failure(ToolOutcome::Deferred, output.text())
        } else {
            Self::given(output)
        }
    }

    pub(super) fn failure(outcome: ToolOutcome, message: impl Into<String>) -> Self {
        let output = ToolOutput::error(message).with_reason(outcome.as_str());
        Self { outcome, output, deferral: None, has_warning: false }
    }

    /// A failure whose message says that the call may have had its effect.
    pub(super) fn warning(outcome: ToolOutcome, message: impl Into<String>) -> Self {
        Self { has_warning: true, ..Self::failure(outcome, message) }
    }

    /// Whether it tells what became of a call that has started. No failure of the crate's own does.
    pub(super) fn settles(&self) -> bool {
        matches!(self.outcome, ToolOutcome::Content | ToolOutcome::ToolError)
    }

    /// For a call whose handler has just failed, perhaps after its effect.
    pub(super) fn after_this_try(self) -> Self {
        if self.has_warning {
            return self;
        }
        let message = format!("{}; the call may have had its effect", self.output.text());
        Self::warning(self.outcome, message)
    }

    /// For a call that is in doubt from an earlier try, and was stopped before its handler. It is not
    /// stored for approval, since approving it could repeat its effect.
    pub(super) fn after_earlier_try(self) -> Self {
        if self.has_warning {
            return self;
        }
        let outcome = if self.deferral.is_some() { ToolOutcome::Refused } else { self.outcome };
        let why = self.output.text();
        let message =
            format!("an earlier try may have had its effect, and it was not run again: {why}");
        Self::warning(outcome, message)
    }
}
