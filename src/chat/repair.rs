//! Makes a model's message valid to send back. Servers refuse much that they themselves produce.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::Message;
use super::message::read_call;
use crate::task::ToolCall;

/// Mends `message`, and gives its calls with their arguments as the model wrote them.
pub(super) fn repair(message: &mut Message, earlier: &[Message]) -> Vec<ToolCall> {
    let fields = &mut message.0;
    fields.insert("role".into(), "assistant".into());
    let entries = fields.get_mut("tool_calls").and_then(Value::as_array_mut);
    let Some(entries) = entries.filter(|entries| !entries.is_empty()) else {
        fields.remove("tool_calls");
        if fields.get("content").is_none_or(Value::is_null) {
            fields.insert("content".into(), "".into());
        }
        return Vec::new();
    };
    let mut ids = Ids {
        used: earlier.iter().filter_map(Message::tool_call_id).map(Into::into).collect(),
        made: 0,
    };
    entries.iter_mut().map(|entry| repair_call(entry, &mut ids)).collect()
}

fn repair_call(entry: &mut Value, ids: &mut Ids) -> ToolCall {
    let mut call = read_call(entry);
    call.id = ids.make_unique(call.id);
    if call.name.trim().is_empty() {
        call.name = "unnamed".into();
    }
    let mut fields = into_object(entry.take());
    let mut function = into_object(fields.remove("function").unwrap_or_default());
    let written = function.get("arguments").and_then(Value::as_str);
    if written.is_none_or(|text| serde_json::from_str::<Map<_, _>>(text).is_err()) {
        let arguments = Value::Object(into_object(call.arguments.clone()));
        function.insert("arguments".into(), arguments.to_string().into());
    }
    function.insert("name".into(), call.name.clone().into());
    fields.insert("function".into(), function.into());
    fields.insert("id".into(), call.id.clone().into());
    fields.insert("type".into(), "function".into());
    *entry = fields.into();
    call
}

fn into_object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

struct Ids {
    used: HashSet<String>,
    made: u64,
}

impl Ids {
    fn make_unique(&mut self, mut id: String) -> String {
        while id.trim().is_empty() || !self.used.insert(id.clone()) {
            self.made += 1;
            // Nine letters and digits, which is the strictest form that a provider asks for.
            id = format!("call{:05}", self.made);
        }
        id
    }
}
