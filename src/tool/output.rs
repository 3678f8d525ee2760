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

    /// The same for a tool with an output schema, all of whose JSON is data.
    #[doc(hidden)]
    fn into_data_output(self) -> HandlerResult<ToolOutput>
    where
        Self: Sized,
    {
        self.into_tool_output()
    }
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

/// The model reads the JSON, or the bare text if the value is a string.
///
/// As in the TypeScript SDK, `{"error": "…", "reason": "…"}` is a tool error, with or without the reason,
/// and `{"content": "…"}` is that content. To send such an object as data, wrap it in [`Json`], or give the
/// tool an [output schema](crate::Tool::output_schema).
impl IntoToolOutput for Value {
    fn into_tool_output(self) -> HandlerResult<ToolOutput> {
        spelled_output(&self).map_or_else(|| self.into_data_output(), Ok)
    }

    fn into_data_output(self) -> HandlerResult<ToolOutput> {
        Json(self).into_tool_output()
    }
}

/// The output that `value` spells in the TypeScript SDK's forms.
fn spelled_output(value: &Value) -> Option<ToolOutput> {
    let fields = value.as_object()?;
    if let Some(Value::String(content)) = fields.get("content") {
        return (fields.len() == 1).then(|| ToolOutput::content(content));
    }
    let error = fields.get("error")?.as_str().filter(|error| !error.trim().is_empty())?;
    let reason = match fields.get("reason") {
        None | Some(Value::Null) => "",
        Some(reason) => reason.as_str()?,
    };
    let has_only_these = fields.keys().all(|key| key == "error" || key == "reason");
    has_only_these.then(|| ToolOutput::error(error).with_reason(reason))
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

    fn into_data_output(self) -> HandlerResult<ToolOutput> {
        self?.into_data_output()
    }
}
