//! What the model is told about a tool.

use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::lenient::null_as_default;

/// A tool's name, description and argument schema: one entry of `client_tools`. Cheap to clone.
///
/// It deserializes from OpenAI's and MCP's forms too: `parameters` or `inputSchema` is read as
/// `input_schema`, and a `function` wrapper is removed.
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
        let own_form = in_own_form(Map::deserialize(deserializer)?).map_err(D::Error::custom)?;
        serde_json::from_value(own_form.into()).map(Self::from_fields).map_err(D::Error::custom)
    }
}

/// Rewrites a definition that was copied from OpenAI or MCP.
fn in_own_form(mut fields: Map<String, Value>) -> Result<Map<String, Value>, String> {
    if !fields.contains_key("name")
        && let Some(Value::Object(function)) = fields.remove("function")
    {
        fields.extend(function);
    }
    fields.retain(|name, value| name != "type" || value != "function");

    let mut schemas =
        ["input_schema", "parameters", "inputSchema"].into_iter().filter_map(|name| {
            fields.remove(name).filter(|schema| !schema.is_null()).map(|schema| (name, schema))
        });
    if let Some((name, schema)) = schemas.next() {
        if let Some((other, _)) = schemas.find(|(_, other)| *other != schema) {
            return Err(format!(
                "the tool has different schemas in `{name}` and `{other}`; remove one"
            ));
        }
        fields.insert("input_schema".into(), schema);
    }
    Ok(fields)
}
