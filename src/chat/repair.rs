//! Makes a model's message valid to send back. Servers refuse much that they themselves produce.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::message::read_call;
use super::{Completion, Message};
use crate::task::{ToolCall, ToolDefinition, php};
use crate::text::{SharedLimit, plain_tool_name};
use crate::tool::{as_object, resolve_name};

/// Mends the reply's message, and returns its calls with the names and arguments that the model wrote.
pub(crate) fn repair(
    reply: &mut Completion,
    earlier: &[Message],
    tools: &[ToolDefinition],
) -> Vec<ToolCall> {
    let was_cut_off = reply.was_cut_off();
    let was_aborted = reply.was_aborted();
    let fields = &mut reply.message.0;
    fields.insert("role".into(), "assistant".into());
    let mut entries = take_call_entries(fields);
    if entries.is_empty() || was_aborted {
        if fields.get("content").is_none_or(Value::is_null) {
            fields.insert("content".into(), "".into());
        }
        return Vec::new();
    }
    let ends_cut_off = was_cut_off && entries.last().is_some_and(has_no_arguments);
    let mut ids = CallIds {
        used: earlier.iter().filter_map(Message::tool_call_id).map(Into::into).collect(),
        made: 0,
    };
    let limit = SharedLimit::default();
    let mut calls: Vec<_> =
        entries.iter_mut().map(|entry| repair_call(entry, &mut ids, tools, &limit)).collect();
    if let Some(last) = calls.last_mut().filter(|_| ends_cut_off) {
        // Blank would otherwise read as "no arguments". As text, it is refused as cut off.
        last.arguments = "".into();
    }
    fields.insert("tool_calls".into(), entries.into());
    calls
}

/// The calls as a list, also if there is one alone, or one in the older field `function_call`.
pub(super) fn take_call_entries(fields: &mut Map<String, Value>) -> Vec<Value> {
    let calls = fields.remove("tool_calls").unwrap_or_default();
    match php::list(&calls) {
        Ok(entries) if !entries.is_empty() => entries,
        _ if calls.get("function").is_some() => vec![calls],
        _ => {
            let older = fields.remove("function_call").filter(|call| call.get("name").is_some());
            Vec::from_iter(older.map(|function| json!({ "function": function })))
        }
    }
}

fn has_no_arguments(entry: &Value) -> bool {
    entry.pointer("/function/arguments").is_none_or(|arguments| {
        arguments.is_null() || arguments.as_str().is_some_and(|text| text.trim().is_empty())
    })
}

fn repair_call(
    entry: &mut Value,
    ids: &mut CallIds,
    tools: &[ToolDefinition],
    limit: &SharedLimit,
) -> ToolCall {
    let mut call = read_call(entry, limit);
    call.id = ids.make_unique(call.id);
    if call.name.trim().is_empty() {
        call.name = "unnamed".into();
    }
    let mut fields = into_object(entry.take());
    let mut function = into_object(fields.remove("function").unwrap_or_default());
    let written = function.get("arguments").and_then(Value::as_str);
    if written.is_none_or(|text| !is_strict_object(text)) {
        let arguments = as_object(&call.arguments).unwrap_or(Cow::Owned(json!({})));
        function.insert("arguments".into(), arguments.to_string().into());
    }
    function.insert("name".into(), replayed_name(&call.name, tools).into());
    fields.insert("function".into(), function.into());
    fields.insert("id".into(), call.id.clone().into());
    fields.insert("type".into(), "function".into());
    *entry = fields.into();
    call
}

fn is_strict_object(text: &str) -> bool {
    text.trim_start().starts_with('{')
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// The name of the tool that was meant, or else one that a strict server takes.
fn replayed_name(called: &str, tools: &[ToolDefinition]) -> String {
    resolve_name(called, &tools.iter().map(ToolDefinition::name))
        .map_or_else(|| plain_tool_name(called), Into::into)
}

fn into_object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

struct CallIds {
    used: HashSet<String>,
    made: u64,
}

impl CallIds {
    fn make_unique(&mut self, mut id: String) -> String {
        while id.trim().is_empty() || !self.used.insert(id.clone()) {
            self.made += 1;
            // Nine letters and digits, which is the strictest form that a provider asks for.
            id = format!("call{:05}", self.made);
        }
        id
    }
}
