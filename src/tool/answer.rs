//! What came of a call, and the tool errors that the crate returns in a handler's place.

use super::repeats::PossibleEffects;
use super::store::Deferral;
use crate::task::{ToolOutcome, ToolOutput};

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

    /// Makes the output of a call in doubt tell the model so.
    pub(super) fn with_warning(self, effects: PossibleEffects) -> Self {
        const EARLIER: &str = "an earlier try may have had its effect";
        let text = self.output.text();
        match self.outcome {
            _ if self.has_warning => self,
            ToolOutcome::ToolError => {
                let output =
                    ToolOutput::error(format!("{EARLIER}, though this one failed: {text}"));
                Self::given(output.with_reason(self.output.reason().unwrap_or_default()))
            }
            outcome if effects.of_this_try => {
                Self::warning(outcome, format!("{text}; the call may have had its effect"))
            }
            outcome => {
                // It is not stored for approval, since approving it could repeat its effect.
                let outcome = if self.deferral.is_some() { ToolOutcome::Refused } else { outcome };
                Self::warning(outcome, format!("{EARLIER}, and it was not run again: {text}"))
            }
        }
    }
}
