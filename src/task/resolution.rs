//! What became of a call that left no result.

use super::result::ToolOutput;

/// What became of a call that started and left no result; see [`Tool::reconcile`](crate::Tool::reconcile).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Resolution(Option<ToolOutput>);

impl Resolution {
    /// The call had its effect, and `result` is what the model reads.
    pub fn happened(result: impl Into<String>) -> Self {
        Self(Some(ToolOutput::content(result)))
    }

    /// The call had no effect and will have none, so its handler may run.
    pub fn did_not_happen() -> Self {
        Self(None)
    }

    /// The call's result, if it happened.
    pub(crate) fn output(&self) -> Option<&ToolOutput> {
        self.0.as_ref()
    }
}
