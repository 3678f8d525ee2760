//! A model's request to run a tool.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::lenient::null_as_default;
use crate::text::{ValueLimit, has_rounded_integer, may_have_rounded_integer};

/// One call that the model wants answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Ties the result to the call. A later round may use the same id again.
    #[serde(deserialize_with = "null_as_default")]
    pub id: String,
    /// The tool's name.
    #[serde(deserialize_with = "null_as_default")]
    pub name: String,
    /// What the model passed. Absent, `null`, `""` and `[]` read as `{}`, and a string that holds
    /// a JSON object reads as that object. An object with an integer that does not fit 64 bits stays
    /// text, so that no digit is lost.
    #[serde(default = "no_arguments", deserialize_with = "read_arguments")]
    pub arguments: Value,
    /// Fields that this crate does not know.
    #[serde(flatten)]
    extra: Map<String, Value>,
}

impl ToolCall {
    /// A call, with its arguments read as they are from the wire.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            arguments: normalize(arguments),
            extra: Map::new(),
        }
    }

    pub(crate) fn mended(&self, name: &str, arguments: Value) -> Self {
        Self { id: self.id.clone(), name: name.into(), arguments, extra: self.extra.clone() }
    }
}

fn no_arguments() -> Value {
    Value::Object(Map::new())
}

fn read_arguments<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Value::deserialize(deserializer).map(normalize)
}

/// What cannot be read as an object stays as it is, for the dispatcher to refuse.
fn normalize(arguments: Value) -> Value {
    match &arguments {
        Value::Null => no_arguments(),
        Value::Array(items) if items.is_empty() => no_arguments(),
        Value::String(text) if text.trim().is_empty() => no_arguments(),
        Value::String(text) if ValueLimit::USUAL.check_text(text.as_bytes()).is_ok() => {
            serde_json::from_str(text)
                .map(normalize)
                .ok()
                .filter(Value::is_object)
                .filter(|object| !(may_have_rounded_integer(object) && has_rounded_integer(text)))
                .unwrap_or(arguments)
        }
        _ => arguments,
    }
}
