//! What the model is told about a tool.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::lenient::null_as_default;

/// A tool's name, description and argument schema: one entry of `client_tools`. Cheap to clone.
///
/// ```
/// use aist_client::ToolDefinition;
/// use serde_json::json;
///
/// let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
/// let weather = ToolDefinition::new("get_weather", "Current weather in a city.", schema);
/// let clock = ToolDefinition::new("get_time", "The current time.", None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolDefinition(Arc<Fields>);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Fields {
    name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_schema: Option<Value>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

impl ToolDefinition {
    /// A definition. The schema is sent unchanged; `None` or `null` leaves it out. A blank
    /// description becomes the name, since the service may refuse an empty one.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: impl Into<Option<Value>>,
    ) -> Self {
        Self::from_fields(Fields {
            name: name.into(),
            description: description.into(),
            input_schema: input_schema.into().filter(|schema| !schema.is_null()),
            extra: Map::new(),
        })
    }

    fn from_fields(mut fields: Fields) -> Self {
        if fields.description.trim().is_empty() {
            fields.description.clone_from(&fields.name);
        }
        Self(Arc::new(fields))
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Tells the model what the tool is for.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The JSON Schema of the arguments.
    pub fn input_schema(&self) -> Option<&Value> {
        self.0.input_schema.as_ref()
    }
}

impl Serialize for ToolDefinition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ToolDefinition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Fields::deserialize(deserializer).map(Self::from_fields)
    }
}
