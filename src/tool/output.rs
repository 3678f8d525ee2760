//! What a handler may return.

use serde::Serialize;
use serde_json::Value;

use crate::task::ToolOutput;

/// The result of a handler, guard or hook that can fail. `?` converts any error into it.
///
/// An `Err` is a fault in the application, and ends a run. To tell the model that a call did not
/// work, return [`ToolOutput::error`] instead.
pub type HandlerResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Returns any `Serialize` value from a handler, as JSON text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// What a handler may return: a `String`, a `&'static str`, a [`Value`], a [`Json`], `()`, a
/// [`ToolOutput`], or a [`HandlerResult`] of any of them.
#[diagnostic::on_unimplemented(
    message = "a tool handler cannot return `{Self}`",
    note = "return `String`, `&'static str`, `Value`, `Json<T>`, `()` or `ToolOutput`",
    note = "to use `?`, wrap one of those in `HandlerResult<_>`",
    note = "around code that returns `anyhow::Result` or another `Result`, write `Ok(work().await?)`"
)]
pub trait IntoToolOutput {
    /// The output that the model reads.
    ///
    /// # Errors
    ///
    /// The handler's own error, or one from writing JSON.
    fn into_tool_output(self) -> HandlerResult<ToolOutput>;
}

impl IntoToolOutput for ToolOutput {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        Ok(self)
    }
}

impl IntoToolOutput for String {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        Ok(ToolOutput::content(self))
    }
}

impl IntoToolOutput for &'static str {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        Ok(ToolOutput::content(self))
    }
}

/// The model reads `ok`.
impl IntoToolOutput for () {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        Ok(ToolOutput::content("ok"))
    }
}

/// The model reads the JSON, or the bare text if the value is a string. That is a success even for
/// `{"error": …}`; a tool error is [`ToolOutput::error`].
impl IntoToolOutput for Value {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        if let Self::Object(fields) = &self
            && fields.get("error").is_some_and(Self::is_string)
            && fields.keys().all(|key| key == "error" || key == "reason")
        {
            tracing::warn!(
                "a handler's JSON looks like an error, but is sent as a success; for a tool error, return `ToolOutput::error`"
            );
        }
        Json(self).into_tool_output()
    }
}

/// The model reads the JSON, or the bare text if the value is a string.
impl<T: Serialize> IntoToolOutput for Json<T> {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        let json = serde_json::to_string(&self.0)?;
        let text = if json.starts_with('"') { serde_json::from_str(&json)? } else { json };
        Ok(ToolOutput::content(text))
    }
}

impl<T: IntoToolOutput> IntoToolOutput for HandlerResult<T> {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        self?.into_tool_output()
    }
}
