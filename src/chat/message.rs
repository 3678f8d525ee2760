//! One entry of a conversation.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::answer::read_answer;
use crate::error::Result;
use crate::task::php::list_items;
use crate::task::{ToolCall, ToolOutput};
use crate::text::SharedLimit;

/// A message in the chat-completions format.
///
/// Needs the feature `chat`.
///
/// It wraps the JSON, so a provider's own fields, such as `reasoning_content`, are kept and sent
/// back. For a form that has no constructor here, such as an image, deserialize one.
///
/// ```
/// use aist_client::chat::Message;
///
/// let message = Message::user("Hello");
/// assert_eq!((message.role(), message.text().as_str()), ("user", "Hello"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Message(pub(super) Map<String, Value>);

impl Message {
    /// Instructions for the model.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new("system", text.into())
    }

    /// What the user says. It starts a new turn.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new("user", text.into())
    }

    /// What the model says.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new("assistant", text.into())
    }

    /// Gives an assistant's message its calls; for a [`Provider`](super::Provider) of your own.
    pub fn with_tool_calls(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        let entry = |call: ToolCall| {
            let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
            json!({ "id": call.id, "type": "function", "function": function })
        };
        self.0.insert("tool_calls".into(), calls.into_iter().map(entry).collect());
        self
    }

    /// `system`, `user`, `assistant` or `tool`, or whatever else the JSON says.
    pub fn role(&self) -> &str {
        text_at(self.0.get("role"))
    }

    /// The text, which is empty if there is none. Several parts are joined by line breaks.
    pub fn text(&self) -> String {
        let content = self.0.get("content");
        let Some(parts) = content.and_then(list_items) else { return text_at(content).into() };
        parts.iter().filter_map(|part| part.get("text")?.as_str()).collect::<Vec<_>>().join("\n")
    }

    /// Reads the text as [`Task::json`](crate::Task::json) reads an answer.
    ///
    /// # Errors
    ///
    /// [`InvalidAnswer`](crate::ErrorKind::InvalidAnswer), whose source says why.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        read_answer(&self.text(), None)
    }

    /// Why the model declined to answer, if it said so in the field meant for that.
    pub fn refusal(&self) -> Option<&str> {
        let mut parts = self.0.get("content").and_then(list_items).into_iter().flatten();
        let own = self.0.get("refusal").and_then(Value::as_str);
        own.or_else(|| parts.find_map(|part| part.get("refusal")?.as_str()))
            .filter(|text| !text.is_empty())
    }

    /// The calls that an assistant's message makes.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        let entries = self.0.get("tool_calls").and_then(list_items);
        let limit = SharedLimit::default();
        entries.into_iter().flatten().map(|entry| read_call(entry, &limit)).collect()
    }

    /// The call that a `tool` message answers.
    pub fn tool_call_id(&self) -> Option<&str> {
        self.0.get("tool_call_id")?.as_str()
    }

    /// The message as it is on the wire.
    pub fn as_json(&self) -> &Map<String, Value> {
        &self.0
    }

    /// The format has no mark for a tool error, so one is sent as `{"error": …, "reason": …}`.
    pub(crate) fn tool_result(call: &ToolCall, output: &ToolOutput) -> Self {
        let content =
            if output.is_error() { json!(output).to_string() } else { output.text().into() };
        let mut message = Self::new("tool", content);
        message.0.insert("tool_call_id".into(), call.id.clone().into());
        message
    }

    fn new(role: &str, content: String) -> Self {
        Self(Map::from_iter([("role".into(), role.into()), ("content".into(), content.into())]))
    }
}

/// The calls of one message share a `limit`. Past it their arguments stay text, which is parsed one call at a time.
pub(super) fn read_call(entry: &Value, limit: &SharedLimit) -> ToolCall {
    let (id, name) = (text_at(entry.get("id")), text_at(entry.pointer("/function/name")));
    let arguments = entry.pointer("/function/arguments").cloned().unwrap_or_default();
    let stays_text = |text: &str| !text.trim().is_empty() && limit.admit(text).is_err();
    if arguments.as_str().is_some_and(stays_text) {
        return ToolCall::new(id, name, Value::Null).mended(name, arguments);
    }
    ToolCall::new(id, name, arguments)
}

fn text_at(value: Option<&Value>) -> &str {
    value.and_then(Value::as_str).unwrap_or_default()
}
