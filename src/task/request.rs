//! What a task is created from.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Item, ToolDefinition, Turn};

/// A question for an assistant.
///
/// ```
/// use aist_client::{TaskRequest, text_input};
/// # let earlier_turns = Vec::new();
///
/// let request = TaskRequest::new(1, [text_input("And tomorrow?")]).turns(earlier_turns);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct TaskRequest {
    /// The assistant that answers.
    pub assistant_id: u64,
    /// The question.
    pub input: Vec<Item>,
    /// The tools that the model may call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub client_tools: Vec<ToolDefinition>,
    /// The conversation so far, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

impl TaskRequest {
    /// A request with no tools and no earlier turns.
    pub fn new(assistant_id: u64, input: impl IntoIterator<Item = Item>) -> Self {
        Self {
            assistant_id,
            input: input.into_iter().collect(),
            client_tools: Vec::new(),
            turns: Vec::new(),
            extra: Map::new(),
        }
    }

    /// Adds tool definitions, for use with a [`HandlerMap`](crate::HandlerMap). A list of
    /// [`Tool`](crate::Tool)s brings its own.
    pub fn client_tools(mut self, definitions: impl IntoIterator<Item = ToolDefinition>) -> Self {
        self.client_tools.extend(definitions);
        self
    }

    /// Adds the turns of earlier tasks, oldest first.
    pub fn turns(mut self, turns: impl IntoIterator<Item = Turn>) -> Self {
        self.turns.extend(turns);
        self
    }

    /// Sets a top-level field that this crate does not know. The name of a field that it does know
    /// is an error when the request is sent.
    pub fn extra_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.extra.insert(name.into(), value.into());
        self
    }

    /// The fields that this crate does not know.
    pub fn extra_fields(&self) -> &Map<String, Value> {
        &self.extra
    }
}
