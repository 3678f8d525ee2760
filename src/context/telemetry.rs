//! The crate's spans, by OpenTelemetry's conventions for generative AI and for HTTP.
//!
//! They hold no argument, result, token or error message, since a message can echo any of those.
//! Their targets are fixed, since users filter by them.
//!
//! With tracing's `log` feature, which sqlx turns on, fields are evaluated even when nobody listens.
//! So the spans of requests and tools are made only if some subscriber takes their level.

use reqwest::{Method, Url};
use tracing::field::Empty;
use tracing::level_filters::LevelFilter;
use tracing::{Span, debug_span, info_span};

use crate::error::{Error, ErrorKind};
use crate::task::{Task, ToolCall, ToolOutcome};
use crate::text::excerpt;
#[cfg(feature = "chat")]
pub(crate) use chat::*;

pub(crate) fn run_span(key: Option<&str>) -> Span {
    info_span!(
        target: "aist_client::run",
        "run_task",
        otel.name = "invoke_agent",
        otel.kind = "client",
        gen_ai.operation.name = "invoke_agent",
        gen_ai.provider.name = "aist",
        gen_ai.response.model = Empty,
        aist.task.uuid = Empty,
        aist.run.key = key,
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

pub(crate) fn tool_span(call: &ToolCall) -> Span {
    if LevelFilter::current() < LevelFilter::INFO {
        return Span::none();
    }
    info_span!(
        target: "aist_client::tool::report",
        "execute_tool",
        otel.name = format_args!("execute_tool {}", excerpt(&call.name)),
        otel.kind = "internal",
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = excerpt(&call.name),
        gen_ai.tool.call.id = excerpt(&call.id),
        gen_ai.tool.type = "function",
        aist.tool.outcome = Empty,
        mcp.method.name = Empty,
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

pub(crate) fn request_span(method: &Method, url: &Url) -> Span {
    if LevelFilter::current() < LevelFilter::DEBUG {
        return Span::none();
    }
    let host_and_port = url.authority().rsplit('@').next().unwrap_or_default();
    debug_span!(
        target: "aist_client::http",
        "request",
        otel.name = method.as_str(),
        otel.kind = "client",
        http.request.method = method.as_str(),
        server.address = url.host_str(),
        server.port = url.port_or_known_default().map(i64::from),
        // Without a password, and without the query, which may hold a key or a signature.
        url.full = format_args!("{}://{host_and_port}{}", url.scheme(), url.path()),
        url.path = url.path(),
        http.response.status_code = Empty,
        otel.status_code = Empty,
        "error.type" = Empty,
    )
}

/// Marks the span of the call that is running.
#[cfg(feature = "mcp")]
pub(crate) fn record_mcp_call() {
    Span::current().record("mcp.method.name", "tools/call");
}

pub(crate) fn record_task(span: &Span, task: &Task) {
    if span.is_disabled() {
        return;
    }
    span.record("gen_ai.response.model", task.model().map(excerpt));
    if task.has_failed() {
        record_failure(span, "TaskFailed");
    }
}

pub(crate) fn record_tool_outcome(span: &Span, outcome: ToolOutcome) {
    span.record("aist.tool.outcome", outcome.as_str());
    if !matches!(outcome, ToolOutcome::Content | ToolOutcome::Deferred) {
        record_failure(span, outcome.as_str());
    }
}

/// The type is the HTTP status of a refusal, or else the name of the error's kind.
pub(crate) fn record_error(span: &Span, error: &Error) {
    if span.is_disabled() {
        return;
    }
    let name = match error.kind() {
        ErrorKind::Api { status, .. } => status.to_string(),
        kind => format!("{kind:?}").chars().take_while(char::is_ascii_alphabetic).collect(),
    };
    record_failure(span, &name);
}

fn record_failure(span: &Span, error_type: &str) {
    span.record("otel.status_code", "ERROR").record("error.type", error_type);
}

#[cfg(feature = "chat")]
mod chat {
    use super::{Empty, Span, excerpt, info_span};
    use crate::task::Usage;

    /// The conventions require a name.
    const UNNAMED_PROVIDER: &str = "unknown";

    pub(crate) fn chat_span(provider: Option<&str>) -> Span {
        info_span!(
            target: "aist_client::chat::cycle",
            "chat",
            otel.name = "invoke_agent",
            otel.kind = "internal",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.provider.name = provider.unwrap_or(UNNAMED_PROVIDER),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            otel.status_code = Empty,
            "error.type" = Empty,
        )
    }

    pub(crate) fn chat_request_span(provider: Option<&str>, model: Option<&str>) -> Span {
        info_span!(
            target: "aist_client::chat::cycle",
            "chat_request",
            otel.name = model.map_or_else(|| "chat".into(), |model| format!("chat {model}")),
            otel.kind = "client",
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider.unwrap_or(UNNAMED_PROVIDER),
            gen_ai.request.model = model,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            otel.status_code = Empty,
            "error.type" = Empty,
        )
    }

    /// As signed numbers, since OpenTelemetry has no others.
    pub(crate) fn record_usage(span: &Span, usage: Option<Usage>) {
        let count = |of: fn(Usage) -> u64| i64::try_from(of(usage?)).ok();
        span.record("gen_ai.usage.input_tokens", count(|usage| usage.prompt_tokens));
        span.record("gen_ai.usage.output_tokens", count(|usage| usage.completion_tokens));
    }

    /// As the JSON of an array, since `tracing` has no arrays.
    pub(crate) fn record_finish_reason(span: &Span, reason: Option<&str>) {
        span.record(
            "gen_ai.response.finish_reasons",
            reason.map(|reason| serde_json::json!([excerpt(reason)]).to_string()),
        );
    }
}
