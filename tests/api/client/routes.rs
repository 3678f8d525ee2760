//! Each route's exact JSON, against plain matchers, so that client and fake cannot be wrong together.

use aist_client::{Client, ToolDefinition, ToolOutput, ToolResult};
use serde_json::{Value, json};
use wiremock::matchers::{body_json, header, method, path};
use wiremock::{Mock, MockBuilder, MockServer, ResponseTemplate};

use crate::support::*;

fn authorized(verb: &str, route: &str) -> MockBuilder {
    Mock::given(method(verb))
        .and(path(route))
        .and(header("authorization", format!("Bearer {TOKEN}")))
        .and(header("accept", "application/json"))
}

async fn expecting_post(route: &str, body: Value, reply: ResponseTemplate) -> (MockServer, Client) {
    let server = mock_server().await;
    let mock = authorized("POST", route)
        .and(header("content-type", "application/json"))
        .and(body_json(body));
    mock.respond_with(reply).expect(1).mount(&server).await;
    let client = client_for(server.uri());
    (server, client)
}

#[tokio::test]
async fn create_leaves_out_empty_lists() {
    let body = json!({ "assistant_id": 1, "input": [{ "type": "text", "text": "Hello" }] });
    let (_server, client) =
        expecting_post("/api/tasks", body, json_reply(201, &task("pending"))).await;
    let task = client.create_task(&request()).await.unwrap();
    assert_eq!((task.uuid.as_str(), task.status.as_str()), ("t1", "pending"));
}

#[tokio::test]
async fn create_sends_tools_turns_and_extra_fields() {
    let turn =
        json!({ "output": [{ "type": "hologram", "x": null }], "novel": 0.123_456_789_012_345_68 });
    let body = json!({
        "assistant_id": 1,
        "input": [{ "type": "text", "text": "Hello" }],
        "client_tools": [
            { "name": "a", "description": "Does a.", "input_schema": { "type": ["object", "null"] } },
            { "name": "b", "description": "b" },
        ],
        "turns": [turn],
        "priority": 3,
    });
    let (_server, client) =
        expecting_post("/api/tasks", body, json_reply(201, &task("pending"))).await;
    let request = request()
        .client_tools([
            ToolDefinition::new("a", "Does a.", json!({ "type": ["object", "null"] })),
            ToolDefinition::new("b", " ", None),
        ])
        .turns([serde_json::from_str(&turn.to_string()).unwrap()])
        .extra_field("priority", 3);
    client.create_task(&request).await.unwrap();
}

#[tokio::test]
async fn an_extra_field_cannot_double_a_known_one() {
    let (server, client) = answering(json_reply(201, &task("pending"))).await;
    let error = client.create_task(&request().extra_field("input", "x")).await.unwrap_err();
    assert_mentions(error, &["`input` cannot be an extra field"]);
    assert!(bodies(&server, "").await.is_empty());
}

#[tokio::test]
async fn get_reads_one_task() {
    let server = mock_server().await;
    authorized("GET", "/api/tasks/t1")
        .respond_with(json_reply(200, &task("failed")))
        .mount(&server)
        .await;
    assert_eq!(client_for(server.uri()).get_task("t1").await.unwrap().status.as_str(), "failed");
}

#[tokio::test]
async fn submit_sends_every_result_form_and_pads_blank_text() {
    let body = json!({ "tool_results": [
        { "id": "a", "content": "21" },
        { "id": "b", "error": "no" },
        { "id": "c", "error": "no", "reason": "denied" },
        { "id": "d", "content": "(no output)" },
        { "id": "e", "error": "(no details)" },
    ] });
    let reply = ResponseTemplate::new(202).set_body_string("<p>thanks");
    let (_server, client) = expecting_post("/api/tasks/t1/tool-results", body, reply).await;
    let results = [
        ToolResult::new("a", ToolOutput::content("21")),
        ToolResult::new("b", ToolOutput::error("no")),
        ToolResult::new("c", ToolOutput::error("no").with_reason("denied")),
        ToolResult::new("d", ToolOutput::content("").with_reason("ignored")),
        ToolResult::new("e", ToolOutput::error(" \n").with_reason("")),
    ];
    client.submit_tool_results("t1", results).await.unwrap();
}

#[tokio::test]
async fn cancel_sends_the_reason_and_needs_no_body() {
    let body = json!({ "reason": "why" });
    let (_server, client) =
        expecting_post("/api/tasks/t1/cancel", body, ResponseTemplate::new(204)).await;
    client.cancel_task("t1", "why").await.unwrap();
}

#[tokio::test]
async fn cancel_interrupted_reads_the_count_in_any_form() {
    for (reply, count) in [
        (json_reply(200, &json!({ "canceled": 3 })), Some(3)),
        (json_reply(200, &json!({ "canceled": "3" })), Some(3)),
        (json_reply(200, &json!({ "canceled": true })), None),
        (ResponseTemplate::new(204), None),
    ] {
        let body = json!({ "reason": "why" });
        let (_server, client) = expecting_post("/api/tasks/cancel-interrupted", body, reply).await;
        assert_eq!(client.cancel_interrupted_tasks("why").await.unwrap(), count);
    }
}

#[tokio::test]
async fn a_task_id_is_one_path_segment() {
    let (server, client) = answering(json_reply(200, &task("pending"))).await;
    for id in ["../files?x=1#y", "%2e%2e", "a\\b я"] {
        client.get_task(id).await.unwrap();
    }
    for id in ["", ".", "..", ".\n.", "a\tb"] {
        assert_kind!(client.cancel_task(id, "why").await.unwrap_err(), InvalidInput { .. });
    }
    let requests = server.received_requests().await.unwrap();
    assert_eq!(
        requests.iter().map(|request| request.url.path()).collect::<Vec<_>>(),
        ["/api/tasks/..%2Ffiles%3Fx=1%23y", "/api/tasks/%252e%252e", "/api/tasks/a%5Cb%20%D1%8F"]
    );
}

#[tokio::test]
async fn a_tool_error_is_cut_to_20_000_characters_and_content_is_not() {
    let (server, client) = answering(json_reply(200, &json!({}))).await;
    let text = |length| "я".repeat(length);
    let outputs = [
        ToolOutput::error(text(20_001)),
        ToolOutput::error(text(20_000)),
        ToolOutput::content(text(20_001)),
    ];
    client
        .submit_tool_results("t1", outputs.map(|output| ToolResult::new("a", output)))
        .await
        .unwrap();

    let sent = bodies(&server, "/tool-results").await.remove(0)["tool_results"].take();
    let cut = sent[0]["error"].as_str().unwrap();
    assert_eq!(cut.chars().count(), 20_000);
    assert!(cut.ends_with("[cut: 40002 bytes in all]"));
    assert!(sent[1]["error"] == text(20_000) && sent[2]["content"] == text(20_001));
}
