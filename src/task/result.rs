//! Answers to tool calls.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::text::prefix;

/// What the model reads after calling a tool: content, or a tool error.
///
/// A tool error is an answer, and the run goes on. A fault in the application is a handler's `Err`
/// instead.
///
/// ```
/// use aist_client::ToolOutput;
///
/// let found = ToolOutput::content("21 °C");
/// let missing = ToolOutput::error("no such city").with_reason("not_found");
/// assert!(missing.is_error() && !found.is_error());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "WireOutput")]
#[must_use]
pub struct ToolOutput {
    text: String,
    is_error: bool,
    reason: Option<String>,
    doubt: Doubt,
}

/// Whether the call that gave an output may have had its effect. It is no part of the output's JSON or equality.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) enum Doubt {
    None,
    /// It may have, and the text does not say so yet.
    Declared,
    /// It may have, and the text says so. [`Tool::call`](crate::Tool::call) returns such an output.
    Explained,
}

impl PartialEq for Doubt {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl ToolOutput {
    /// A successful result. Blank text becomes `(no output)`, since the service may refuse it.
    pub fn content(text: impl Into<String>) -> Self {
        let text = or_placeholder(text.into(), "(no output)");
        Self { text, is_error: false, reason: None, doubt: Doubt::None }
    }

    /// A tool error. Blank text becomes `(no details)`, since the service may refuse it.
    pub fn error(text: impl Into<String>) -> Self {
        let text = or_placeholder(text.into(), "(no details)");
        Self { text, is_error: true, reason: None, doubt: Doubt::None }
    }

    /// A tool error for a call that may have had its effect, as when the handler's own request timed out.
    ///
    /// The model reads `text` with a warning, and the run goes on. The call is then
    /// [in doubt](crate::RunReport::calls_in_doubt), as after [`Tool::timeout`](crate::Tool::timeout). From a
    /// [read-only](crate::Tool::read_only) tool this is a plain tool error.
    ///
    /// ```
    /// use aist_client::ToolOutput;
    /// use std::io::{ErrorKind, Result};
    ///
    /// fn answer(payment: Result<String>) -> ToolOutput {
    ///     match payment {
    ///         Ok(receipt) => ToolOutput::content(receipt),
    ///         Err(error) if error.kind() == ErrorKind::ConnectionRefused => ToolOutput::error("the bank is down"),
    ///         Err(_) => ToolOutput::in_doubt("the bank did not answer"),
    ///     }
    /// }
    /// ```
    pub fn in_doubt(text: impl Into<String>) -> Self {
        Self::error(text).with_doubt(Doubt::Declared)
    }

    /// Gives a tool error a short code, such as `not_found`. Content has none, and ignores this.
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into()).filter(|code| self.is_error && !code.trim().is_empty());
        self
    }

    /// The content, or the tool error's text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether this is a tool error.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The tool error's code.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// Returns the doubt, and leaves an ordinary output. In a run, the call's record keeps the doubt from then on.
    pub(crate) fn take_doubt(&mut self) -> Doubt {
        std::mem::replace(&mut self.doubt, Doubt::None)
    }

    pub(crate) fn with_doubt(self, doubt: Doubt) -> Self {
        Self { doubt, ..self }
    }

    pub(crate) fn cut_to(&mut self, max_bytes: usize) {
        if self.text.len() > max_bytes {
            let marker = self.cut_marker();
            self.text =
                prefix(&self.text, max_bytes.saturating_sub(marker.len())).to_owned() + &marker;
        }
    }

    pub(crate) fn cut_error_to(&mut self, max_chars: usize) {
        if self.is_error && self.text.chars().count() > max_chars {
            let marker = self.cut_marker();
            let kept = self.text.chars().take(max_chars.saturating_sub(marker.len()));
            self.text = kept.chain(marker.chars()).collect();
        }
    }

    fn cut_marker(&self) -> String {
        format!("\n[cut: {} bytes in all]", self.text.len())
    }
}

fn or_placeholder(text: String, placeholder: &str) -> String {
    if text.trim().is_empty() { placeholder.into() } else { text }
}

/// `{content}` or `{error, reason?}`, as on the wire.
impl Serialize for ToolOutput {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry(if self.is_error { "error" } else { "content" }, &self.text)?;
        if let Some(reason) = &self.reason {
            fields.serialize_entry("reason", reason)?;
        }
        fields.end()
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a tool's output")]
struct WireOutput {
    content: Option<String>,
    error: Option<String>,
    reason: Option<String>,
}

impl TryFrom<WireOutput> for ToolOutput {
    type Error = &'static str;

    fn try_from(wire: WireOutput) -> Result<Self, Self::Error> {
        match (wire.content, wire.error) {
            (Some(text), None) => Ok(Self::content(text)),
            (None, Some(text)) => {
                Ok(Self::error(text).with_reason(wire.reason.unwrap_or_default()))
            }
            _ => Err("a tool's output has either `content` or `error`"),
        }
    }
}

/// A [`ToolOutput`] addressed to the call that it answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The answer.
    #[serde(flatten)]
    pub output: ToolOutput,
}

impl ToolResult {
    /// The answer to the call with this id.
    pub fn new(id: impl Into<String>, output: ToolOutput) -> Self {
        Self { id: id.into(), output }
    }
}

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
