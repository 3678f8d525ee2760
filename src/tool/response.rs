//! What the model is told of a call: the handler's output, or a tool error that the crate writes in its place.

use std::time::Duration;

use super::ledger::Stage;
use super::repeats::{PossibleEffects, RepeatPolicy};
use super::store::Deferral;
use crate::task::{Doubt, ToolOutcome, ToolOutput};

pub(super) struct Response {
    pub(super) outcome: ToolOutcome,
    pub(super) output: ToolOutput,
    pub(super) deferral: Option<Box<Deferral>>,
    /// Whether the output already says that the call may have had its effect.
    has_warning: bool,
    /// Whether the handler has started and has left open what became of the call.
    pub(super) may_have_had_effect: bool,
}

impl Response {
    /// A handler's own output.
    pub(super) fn given(mut output: ToolOutput) -> Self {
        let outcome = if output.is_error() { ToolOutcome::ToolError } else { ToolOutcome::Content };
        let doubt = output.take_doubt();
        let has_warning = matches!(doubt, Doubt::Explained);
        let may_have_had_effect = !matches!(doubt, Doubt::None);
        Self { outcome, output, deferral: None, has_warning, may_have_had_effect }
    }

    pub(super) fn timed_out(limit: Duration) -> Self {
        let failure = Self::failure(ToolOutcome::TimedOut, format!("no result within {limit:?}"));
        Self { may_have_had_effect: true, ..failure }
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
        Self { outcome, ..Self::given(output) }
    }

    /// A failure whose message says that the call may have had its effect.
    pub(super) fn warning(outcome: ToolOutcome, message: impl Into<String>) -> Self {
        Self { has_warning: true, ..Self::failure(outcome, message) }
    }

    /// Refuses a call that is alike to an `earlier` one. It never advises the earlier arguments: if that call
    /// has succeeded by the time that they come, they would be a new call.
    pub(super) fn alike_to(earlier: &Stage) -> Self {
        let standing = match earlier {
            Stage::Waiting | Stage::Started | Stage::InDoubt(_) => "may have had its effect",
            Stage::Deferred(_) => "was stored for approval",
            Stage::Answered(output) if output.is_error() => "has ended in an error",
            Stage::Answered(_) => "has succeeded",
        };
        let message = format!(
            "an earlier call much like this one {standing}, so this one was neither run nor stored; do not repeat it"
        );
        Self::failure(ToolOutcome::Refused, message)
    }

    /// If the call is left in doubt, makes its output tell the model so.
    pub(super) fn with_any_warning(self, policy: RepeatPolicy, effects: PossibleEffects) -> Self {
        const THIS: &str = "the call may have had its effect";
        const EARLIER: &str = "an earlier try may have had its effect";
        let text = self.output.text();
        match self.outcome {
            outcome if self.has_warning || !policy.leaves_doubt(outcome, effects) => self,
            // The warning comes first, since a handler's own text can be so long that it is cut.
            ToolOutcome::ToolError => {
                let output = ToolOutput::error(if effects.of_this_try {
                    format!("{THIS}: {text}")
                } else {
                    format!("{EARLIER}, though this one failed: {text}")
                });
                Self::given(output.with_reason(self.output.reason().unwrap_or_default()))
            }
            outcome if effects.of_this_try => Self::warning(outcome, format!("{text}; {THIS}")),
            outcome => {
                // It is not stored for approval, since approving it could repeat its effect.
                let outcome = if self.deferral.is_some() { ToolOutcome::Refused } else { outcome };
                Self::warning(outcome, format!("{EARLIER}, and it was not run again: {text}"))
            }
        }
    }
}
