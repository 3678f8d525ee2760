//! Strict readers for request bodies, and the refusals that they lead to.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use wiremock::ResponseTemplate;

use crate::task::{Item, TaskRequest, ToolOutput, ToolResult};

pub(super) struct Refusal {
    status: u16,
    message: String,
}

impl Refusal {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn malformed(message: impl Into<String>) -> Self {
        Self::new(422, message)
    }
}

impl From<Refusal> for ResponseTemplate {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.status).set_body_json(json!({ "message": refusal.message }))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(|error| Refusal::malformed(error.to_string()))
}

pub(super) fn task_request(body: &[u8]) -> Result<TaskRequest, Refusal> {
    let request: TaskRequest = parse(body)?;
    let is_input = |item: &Item| match item.kind() {
        Some("text") => item.text().is_some(),
        Some("file") => item.file().is_some(),
        Some("search") | None => false,
        Some(_) => true,
    };
    if request.input.is_empty() || !request.input.iter().all(is_input) {
        return Err(Refusal::malformed("`input` must be one or more well-formed items"));
    }
    Ok(request)
}

pub(super) fn cancel_reason(body: &[u8]) -> Result<String, Refusal> {
    #[derive(Deserialize)]
    struct Body {
        reason: String,
    }
    parse(body).map(|body: Body| body.reason)
}

pub(super) fn tool_results(body: &[u8]) -> Result<Vec<ToolResult>, Refusal> {
    #[derive(Deserialize)]
    struct Body {
        tool_results: Vec<Entry>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Entry {
        id: String,
        content: Option<String>,
        error: Option<String>,
        reason: Option<String>,
    }
    let read = |entry: Entry| {
        let output = match (entry.content, entry.error, entry.reason) {
            (Some(content), None, None) if !content.trim().is_empty() => {
                ToolOutput::content(content)
            }
            (None, Some(error), reason) if !error.trim().is_empty() => {
                ToolOutput::error(error).with_reason(reason.unwrap_or_default())
            }
            _ => {
                return Err(Refusal::malformed("a result has `content` or `error`, and not blank"));
            }
        };
        Ok(ToolResult::new(entry.id, output))
    };
    parse::<Body>(body)?.tool_results.into_iter().map(read).collect()
}
