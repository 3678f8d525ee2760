//! The bodies of `/chat/completions`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::chat::repair::take_call_entries;
use crate::chat::{ChatRequest, Completion, Message, Usage};
use crate::error::Result;
use crate::http::Reply;
use crate::task::{ToolDefinition, number, php};

pub(super) fn body(
    model: &str,
    request: &ChatRequest,
    extra: &Map<String, Value>,
) -> Map<String, Value> {
    let mut body = extra.clone();
    if request.iteration > 1
        && let Some(choice) = body.remove("tool_choice").and_then(without_force)
    {
        body.insert("tool_choice".into(), choice);
    }
    body.insert("model".into(), model.into());
    body.insert("stream".into(), request.wants_text().into());
    if request.wants_text() {
        body.entry("stream_options").or_insert_with(|| json!({ "include_usage": true }));
    }
    body.retain(|field, value| field != "stream_options" || !value.is_null());
    body.insert("messages".into(), json!(in_strict_order(&request.messages)));
    if !request.tools.is_empty() {
        body.insert("tools".into(), request.tools.iter().map(function).collect());
    }
    body
}

/// What remains of a `tool_choice` once the model must be free to answer.
fn without_force(mut choice: Value) -> Option<Value> {
    if choice.get("type").is_some_and(|kind| kind == "allowed_tools") {
        for pointer in ["/allowed_tools/mode", "/mode"] {
            if let Some(mode) = choice.pointer_mut(pointer) {
                *mode = "auto".into();
            }
        }
        return Some(choice);
    }
    (choice == "auto" || choice == "none").then_some(choice)
}

/// Strict servers refuse a user's message right after a tool result, and an empty answer.
fn in_strict_order(messages: &[Message]) -> Vec<Cow<'_, Message>> {
    const NO_ANSWER: &str = "(no answer)";
    let mut sent: Vec<Cow<'_, Message>> = Vec::new();
    for message in messages {
        if message.role() == "user" && sent.last().is_some_and(|last| last.role() == "tool") {
            sent.push(Cow::Owned(Message::assistant(NO_ANSWER)));
        }
        let is_empty_answer = message.role() == "assistant"
            && !message.0.contains_key("tool_calls")
            && message.0.get("content").is_some_and(|content| content == "");
        let mut message = Cow::Borrowed(message);
        if is_empty_answer {
            let text = message.refusal().unwrap_or(NO_ANSWER).into();
            message.to_mut().0.insert("content".into(), text);
        }
        sent.push(message);
    }
    sent
}

fn function(tool: &ToolDefinition) -> Value {
    let no_parameters = json!({ "type": "object", "properties": {} });
    json!({ "type": "function", "function": {
        "name": tool.name(),
        "description": tool.description(),
        "parameters": tool.input_schema().unwrap_or(&no_parameters),
    } })
}

/// Only the message is needed, so the other fields may be of any type.
#[derive(Deserialize)]
#[serde(expecting = "a chat completion")]
struct Body {
    #[serde(default, deserialize_with = "php::list")]
    choices: Vec<Option<Choice>>,
    #[serde(default)]
    usage: Value,
    error: Option<Value>,
    detail: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default, deserialize_with = "php::optional_object")]
    message: Option<Message>,
    #[serde(default)]
    finish_reason: Value,
    error: Option<Value>,
}

/// Whether a choice with these fields, whole or streamed, reports a failure.
pub(super) fn has_failed(finish_reason: &Value, error: Option<&Value>) -> bool {
    finish_reason == "error" || error.is_some_and(is_an_error)
}

/// Some servers send an empty `error` with every reply.
pub(super) fn is_an_error(error: &Value) -> bool {
    match error {
        Value::String(text) => !text.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => false,
    }
}

/// Unless the choices are `alternatives` that were asked for, they are parts of one reply.
pub(super) fn completion(reply: &Reply<'_>, alternatives: bool) -> Result<Completion> {
    let body: Body = reply.json()?;
    let wanted = if alternatives { 1 } else { usize::MAX };
    let choices: Vec<_> = body.choices.into_iter().flatten().take(wanted).collect();
    // Some gateways report a failure with the status 200.
    if choices.iter().any(|choice| has_failed(&choice.finish_reason, choice.error.as_ref()))
        || (choices.is_empty() && body.error.or(body.detail).is_some())
    {
        return Err(reply.refusal());
    }
    let mut parts = choices.into_iter().filter_map(|choice| {
        let finish_reason = choice.finish_reason.as_str().map(Into::into);
        let has_message = choice.message.is_some();
        let message = choice.message.unwrap_or_else(|| Message::assistant(""));
        let part = Completion { finish_reason, ..Completion::new(message) };
        (has_message || part.was_aborted() || part.was_cut_off()).then_some(part)
    });
    let first = parts.next().ok_or_else(|| reply.misshapen("choices", "there is no message"))?;
    Ok(Completion { usage: usage(&body.usage), ..parts.fold(first, with_calls_of) })
}

fn with_calls_of(mut whole: Completion, mut part: Completion) -> Completion {
    let mut more = take_call_entries(&mut part.message.0);
    if !more.is_empty() {
        let mut calls = take_call_entries(&mut whole.message.0);
        more.retain(|call| !calls.contains(call));
        calls.extend(more);
        whole.message.0.insert("tool_calls".into(), calls.into());
        whole.finish_reason = part.finish_reason;
    }
    whole
}

fn usage(counts: &Value) -> Option<Usage> {
    let counts = counts.as_object()?;
    let count = |name| number::<f64>(counts.get(name)?)?.to_string().parse::<u64>().ok();
    let usage =
        Usage::new(count("prompt_tokens").unwrap_or(0), count("completion_tokens").unwrap_or(0));
    Some(Usage { total_tokens: count("total_tokens").unwrap_or(usage.total_tokens), ..usage })
}
