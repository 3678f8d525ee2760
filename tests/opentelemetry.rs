//! Spans reach an OpenTelemetry exporter by the conventions for generative AI.
//!
//! A binary of its own, since the subscriber is global.

use std::time::Duration;

use aist_client::chat::{
    BoxedProvider, ChatOptions, Conversation, Message, OpenAiCompatible, execute,
};
use aist_client::testing::{FakeService, Script};
use aist_client::{HandlerResult, RunOptions, TaskRequest, Tool, text_input};
use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::{Value, json};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

fn attribute(span: &SpanData, name: &str) -> Option<opentelemetry::Value> {
    span.attributes.iter().rfind(|pair| pair.key.as_str() == name).map(|pair| pair.value.clone())
}

async fn fail_a_run() {
    let service = FakeService::start(Script::new().call("pay", json!({ "card": "private" }))).await;
    let pay =
        Tool::new("pay", "", None, |_: Value| async { HandlerResult::<()>::Err("private".into()) });
    let options = RunOptions::new().tools([pay]).poll_interval(Duration::from_millis(10));
    let client = service.client_builder().build().unwrap();
    client.run_task(TaskRequest::new(1, [text_input("private")]), options).await.unwrap_err();
}

async fn call_an_mcp_tool() {
    let name = format!("../examples/test_mcp_server{}", std::env::consts::EXE_SUFFIX);
    let command = std::process::Command::new(std::env::current_exe().unwrap().with_file_name(name));
    let tools = aist_client::mcp::McpServer::spawn(command).await.unwrap().tools().await.unwrap();
    let service =
        FakeService::start(Script::new().call("give", json!({ "content": [] })).reply("")).await;
    let options = RunOptions::new().tools(tools).poll_interval(Duration::from_millis(10));
    let client = service.client_builder().build().unwrap();
    client.run_task(TaskRequest::new(1, [text_input("private")]), options).await.unwrap();
}

async fn finish_a_chat() {
    let server = MockServer::builder().start().await;
    let choice = json!({ "message": { "content": "private" }, "finish_reason": "stop" });
    let reply =
        json!({ "choices": [choice], "usage": { "prompt_tokens": 7, "completion_tokens": 2 } });
    Mock::given(matchers::any())
        .respond_with(ResponseTemplate::new(200).set_body_json(reply))
        .mount(&server)
        .await;
    let provider =
        OpenAiCompatible::builder(server.uri() + "?key=private", "smol").build().unwrap();
    execute(
        &BoxedProvider::new(Box::new(provider)),
        &mut Conversation::from_iter([Message::user("private")]),
        ChatOptions::new(),
    )
    .await
    .unwrap();
}

#[tokio::test]
async fn spans_have_names_kinds_statuses_and_usage_and_no_user_data() {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("aist_client", LevelFilter::DEBUG))
        .init();

    fail_a_run().await;
    finish_a_chat().await;
    call_an_mcp_tool().await;

    let spans = exporter.get_finished_spans().unwrap();
    let names: Vec<_> = spans.iter().map(|span| &span.name).collect();
    let find = |name: &str, kind: SpanKind| {
        spans
            .iter()
            .find(|span| span.name == name && span.span_kind == kind)
            .unwrap_or_else(|| panic!("no {name} among {names:?}"))
    };
    let run = find("invoke_agent", SpanKind::Client);
    let tool = find("execute_tool pay", SpanKind::Internal);
    for (span, error_type) in [(run, "Handler"), (tool, "handler_failed")] {
        assert!(matches!(span.status, Status::Error { .. }));
        assert_eq!(attribute(span, "error.type"), Some(error_type.into()));
    }
    assert_eq!(
        [tool.parent_span_id, find("GET", SpanKind::Client).parent_span_id],
        [run.span_context.span_id(); 2]
    );

    let chat = find("chat smol", SpanKind::Client);
    assert_eq!(
        (&chat.status, chat.parent_span_id),
        (&Status::Unset, find("invoke_agent", SpanKind::Internal).span_context.span_id())
    );
    assert_eq!(attribute(chat, "gen_ai.usage.input_tokens"), Some(7.into()));
    assert_eq!(attribute(chat, "gen_ai.usage.output_tokens"), Some(2.into()));
    assert_eq!(attribute(chat, "gen_ai.response.finish_reasons"), Some(r#"["stop"]"#.into()));
    let whole_chat = find("invoke_agent", SpanKind::Internal);
    let request = find("GET", SpanKind::Client);
    assert_eq!(attribute(whole_chat, "gen_ai.provider.name"), Some("openai".into()));
    let origin = format!("http://127.0.0.1:{}/", attribute(request, "server.port").unwrap());
    assert!(attribute(request, "url.full").unwrap().as_str().starts_with(&origin));
    assert_eq!(
        attribute(find("execute_tool give", SpanKind::Internal), "mcp.method.name"),
        Some("tools/call".into())
    );
    for span in &spans {
        assert!(!format!("{span:?}").contains("private"), "{span:?}");
    }
}
