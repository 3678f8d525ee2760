//! Puts the chunks of a streamed completion together.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::delta::merge;
use super::wire::{has_failed, is_an_error};
use crate::chat::Message;
use crate::chat::text_stream::TextStream;
use crate::http::{EventReader, Reading};
use crate::json::check_value_count;

pub(super) struct Assembler<'a> {
    text: &'a TextStream,
    choices: BTreeMap<u64, Choice>,
    usage: Value,
}

#[derive(Default)]
struct Choice {
    message: Map<String, Value>,
    /// Each with the `index` that its pieces have, if they have one.
    calls: Vec<(Option<u64>, Map<String, Value>)>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a chunk of a chat completion")]
struct Chunk {
    choices: Option<Vec<Option<ChoiceDelta>>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct ChoiceDelta {
    #[serde(default)]
    index: Value,
    delta: Option<Message>,
    #[serde(default)]
    finish_reason: Value,
    error: Option<Value>,
}

impl<'a> Assembler<'a> {
    pub(super) fn new(text: &'a TextStream) -> Self {
        Self { text, choices: BTreeMap::new(), usage: Value::Null }
    }
}

impl EventReader for Assembler<'_> {
    fn read(&mut self, data: &str) -> Reading {
        if data.trim() == "[DONE]" {
            return Reading::Done;
        }
        let counted = check_value_count(data.as_bytes(), 1).map_err(|cause| cause.to_string());
        let chunk: Chunk = match counted
            .and_then(|()| serde_json::from_str(data).map_err(|cause| cause.to_string()))
        {
            Ok(chunk) => chunk,
            Err(problem) => return Reading::Misshapen(problem),
        };
        if chunk.error.as_ref().is_some_and(is_an_error) {
            return Reading::Refusal;
        }
        if let Some(usage) = chunk.usage {
            self.usage = usage;
        }
        for part in chunk.choices.into_iter().flatten().flatten() {
            if has_failed(&part.finish_reason, part.error.as_ref()) {
                return Reading::Refusal;
            }
            let index = part.index.as_u64().unwrap_or(0);
            let choice = self.choices.entry(index).or_default();
            if let Some(reason) = part.finish_reason.as_str().filter(|reason| !reason.is_empty()) {
                choice.finish_reason = Some(reason.into());
            }
            if let Some(delta) = part.delta {
                if index == 0 {
                    self.text.show(&delta.text());
                }
                choice.add(delta.0);
            }
        }
        Reading::GoOn
    }

    fn is_complete(&self) -> bool {
        !self.choices.is_empty()
            && self.choices.values().all(|choice| choice.finish_reason.is_some())
    }

    fn has_shown_anything(&self) -> bool {
        self.text.has_begun()
    }

    fn into_body(self) -> Vec<u8> {
        let choices: Vec<_> = self.choices.into_values().map(Choice::into_json).collect();
        json!({ "choices": choices, "usage": self.usage }).to_string().into_bytes()
    }
}

impl Choice {
    fn add(&mut self, mut delta: Map<String, Value>) {
        let pieces = match delta.remove("tool_calls") {
            Some(Value::Array(pieces)) => pieces,
            other => Vec::from_iter(other),
        };
        for piece in pieces {
            if let Value::Object(piece) = piece {
                self.add_to_call(piece);
            }
        }
        merge(&mut self.message, delta, true);
    }

    fn add_to_call(&mut self, mut piece: Map<String, Value>) {
        let index = piece.remove("index").and_then(|index| index.as_u64());
        let is_meant = |(own_index, call): &&mut (Option<u64>, Map<String, Value>)| match index {
            Some(_) => *own_index == index,
            None => id_of(&piece).is_none_or(|id| id_of(call) == Some(id)),
        };
        match self
            .calls
            .iter_mut()
            .rev()
            .find(is_meant)
            .filter(|(_, call)| !starts_another(&piece, call))
        {
            Some((_, call)) => merge(call, piece, false),
            None => self.calls.push((index, piece)),
        }
    }

    fn into_json(mut self) -> Value {
        if !self.calls.is_empty() {
            // As a whole reply has it.
            if self.message.get("content").is_none_or(|content| content == "") {
                self.message.insert("content".into(), Value::Null);
            }
            let calls = self.calls.into_iter().map(|(_, call)| Value::Object(call));
            self.message.insert("tool_calls".into(), calls.collect());
        }
        json!({ "message": self.message, "finish_reason": self.finish_reason })
    }
}

/// Some servers give all calls the same `index`, or none. A new one then shows by its name, with a
/// new id or after arguments that are whole.
fn starts_another(piece: &Map<String, Value>, call: &Map<String, Value>) -> bool {
    if function_text(piece, "name").is_none() || function_text(call, "name").is_none() {
        return false;
    }
    let has_whole_arguments = || {
        function_text(call, "arguments")
            .is_some_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
    };
    match (id_of(piece), id_of(call)) {
        (Some(new), Some(old)) if new != old => true,
        _ => {
            function_text(piece, "arguments").is_some_and(|text| text.starts_with('{'))
                && has_whole_arguments()
        }
    }
}

fn id_of(call: &Map<String, Value>) -> Option<&str> {
    call.get("id")?.as_str().filter(|id| !id.is_empty())
}

fn function_text<'a>(call: &'a Map<String, Value>, field: &str) -> Option<&'a str> {
    call.get("function")?.get(field)?.as_str().filter(|text| !text.is_empty())
}
