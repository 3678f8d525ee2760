//! The bodies of `/chat/completions`.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::chat::{ChatRequest, Completion, Message, Usage};
use crate::error::Result;
use crate::http::Reply;
use crate::task::ToolDefinition;

pub(super) fn body(
    model: &str,
    request: &ChatRequest,
    extra: &Map<String, Value>,
) -> Map<String, Value> {
    let mut body = extra.clone();
    let forces_a_call =
        body.get("tool_choice").is_some_and(|choice| choice != "auto" && choice != "none");
    if forces_a_call && request.iteration > 1 {
        body.remove("tool_choice");
    }
    body.insert("model".into(), model.into());
    body.insert("messages".into(), json!(request.messages));
    if !request.tools.is_empty() {
        body.insert("tools".into(), request.tools.iter().map(function).collect());
    }
    body
}

fn function(tool: &ToolDefinition) -> Value {
    let no_parameters = json!({ "type": "object", "properties": {} });
    json!({ "type": "function", "function": {
        "name": tool.name(),
        "description": tool.description(),
        "parameters": tool.input_schema().unwrap_or(&no_parameters),
    } })
}

#[derive(Deserialize)]
#[serde(expecting = "a chat completion")]
struct Body {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<Value>,
    detail: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Counts {
    #[serde(rename = "prompt_tokens")]
    prompt: Option<u64>,
    #[serde(rename = "completion_tokens")]
    completion: Option<u64>,
    #[serde(rename = "total_tokens")]
    total: Option<u64>,
}

pub(super) fn completion(reply: &Reply<'_>) -> Result<Completion> {
    let body: Body = reply.json()?;
    let Some(Choice { message, finish_reason }) = body.choices.into_iter().flatten().next() else {
        // Some gateways report a failure with the status 200.
        let is_explained = body.error.or(body.detail).is_some();
        return Err(if is_explained {
            reply.refusal()
        } else {
            reply.misshapen("choices", "there is no choice")
        });
    };
    let usage = body.usage.map(|counts| {
        let usage = Usage::new(counts.prompt.unwrap_or(0), counts.completion.unwrap_or(0));
        Usage { total_tokens: counts.total.unwrap_or(usage.total_tokens), ..usage }
    });
    Ok(Completion { message, finish_reason, usage })
}
