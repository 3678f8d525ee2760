//! Puts the chunks of a streamed completion together.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::calls::Calls;
use super::delta::merge;
use super::wire::{has_failed, is_an_error};
use crate::chat::Message;
use crate::chat::text_stream::TextStream;
use crate::http::{EventOutcome, EventReader};
use crate::task::php;
use crate::text::{read_lossy, size_of_object};

/// A model that loops can stream calls without end.
const MAX_CALLS: usize = 1000;

pub(super) struct ReplyAssembler<'a> {
    text: &'a TextStream,
    choices: BTreeMap<u64, Choice>,
    call_count: usize,
    usage: Value,
}

#[derive(Default)]
struct Choice {
    message: Map<String, Value>,
    calls: Calls,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a chunk of a chat completion")]
struct Chunk {
    #[serde(default, deserialize_with = "php::list")]
    choices: Vec<Option<ChoiceDelta>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct ChoiceDelta {
    #[serde(default)]
    index: Value,
    #[serde(default, deserialize_with = "php::optional_object")]
    delta: Option<Message>,
    #[serde(default)]
    finish_reason: Value,
    error: Option<Value>,
}

impl<'a> ReplyAssembler<'a> {
    pub(super) fn new(text: &'a TextStream) -> Self {
        Self { text, choices: BTreeMap::new(), call_count: 0, usage: Value::Null }
    }
}

impl EventReader for ReplyAssembler<'_> {
    fn read(&mut self, data: &str) -> EventOutcome {
        if data.trim() == "[DONE]" {
            return EventOutcome::Done;
        }
        let chunk: Chunk = match read_lossy(data) {
            Ok(chunk) => chunk,
            Err(cause) => return EventOutcome::Misshapen(cause.to_string()),
        };
        if chunk.error.as_ref().is_some_and(is_an_error) {
            return EventOutcome::Refusal;
        }
        if let Some(usage) = chunk.usage {
            self.usage = usage;
        }
        for part in chunk.choices.into_iter().flatten() {
            if has_failed(&part.finish_reason, part.error.as_ref()) {
                return EventOutcome::Refusal;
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
                self.call_count += choice.add(delta.0);
                if self.call_count > MAX_CALLS {
                    return EventOutcome::Misshapen(format!(
                        "the reply has more than {MAX_CALLS} calls"
                    ));
                }
            }
        }
        EventOutcome::GoOn
    }

    fn is_complete(&self) -> bool {
        !self.choices.is_empty()
            && self.choices.values().all(|choice| choice.finish_reason.is_some())
    }

    fn has_shown_anything(&self) -> bool {
        self.text.has_begun()
    }

    fn size(&self) -> usize {
        let size = |choice: &Choice| size_of_object(&choice.message) + choice.calls.size();
        self.choices.values().map(size).sum()
    }

    fn into_body(self) -> Vec<u8> {
        let choices = self.choices.into_values().map(Choice::into_json).collect();
        // Not `json!`, which would copy the whole reply.
        Value::from_iter([("choices", choices), ("usage", self.usage)]).to_string().into_bytes()
    }
}

impl Choice {
    /// Returns the number of calls that `delta` began.
    fn add(&mut self, mut delta: Map<String, Value>) -> usize {
        let calls_before = self.calls.len();
        let calls = delta.remove("tool_calls").unwrap_or_default();
        let pieces: Vec<Value> = php::list(&calls).unwrap_or_else(|_| vec![calls]);
        for piece in pieces {
            if let Value::Object(piece) = piece
                && self.calls.len() <= MAX_CALLS
            {
                self.calls.add(piece);
            }
        }
        merge(&mut self.message, delta, true);
        self.calls.len() - calls_before
    }

    fn into_json(mut self) -> Value {
        let calls = self.calls.into_entries();
        if !calls.is_empty() {
            // A reply that is not streamed has `null` here, and both must give the same message.
            if self.message.get("content").is_none_or(|content| content == "") {
                self.message.insert("content".into(), Value::Null);
            }
            self.message.insert("tool_calls".into(), calls.into());
        }
        Value::from_iter([
            ("message", self.message.into()),
            ("finish_reason", json!(self.finish_reason)),
        ])
    }
}
