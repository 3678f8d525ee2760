//! An MCP server's tools are ordinary tools, and their results reach the model as text.

use aist_client::mcp::McpServer;
use aist_client::testing::Script;
use aist_client::{CancellationToken, ErrorKind, RunOptions, Tool, ToolOutput};
use serde_json::json;
use wiremock::ResponseTemplate;

use super::{call, named, test_server};
use crate::support::*;

#[tokio::test]
async fn tools_are_picked_prefixed_and_validated_in_a_run() {
    let tools = test_server(McpServer::builder().only(["a.b"]).prefix("x_")).await;
    let script =
        Script::new().call("x_a_b", json!({ "n": "5" })).call("x_a_b", json!({ "n": "many" }));
    let (service, client) = fake(script).await;
    client.run_task(request(), options().tools(tools.clone())).await.unwrap();
    let task = service.tasks().remove(0);
    assert_eq!(
        (task.request.client_tools.len(), task.outputs()[0].text(), task.outputs()[1].reason()),
        (1, r#"a.b {"n":5}"#, Some("invalid_arguments"))
    );

    let clash = client.run_task(request(), options().tools(tools.clone()).tools(tools)).await;
    assert_kind!(clash.unwrap_err(), InvalidTool { .. });
    assert_eq!(service.tasks().len(), 1);
    let picky = McpServer::builder()
        .only(["gives"])
        .spawn(crate::support::example::example("test_mcp_server").into_std());
    assert_mentions(picky.await.unwrap().tools().await.unwrap_err(), &["`gives`", "give, "]);
}

#[tokio::test]
async fn every_page_is_read_and_every_name_is_mapped_and_mapped_back() {
    for prefix in [String::new(), "p".repeat(70)] {
        let tools = test_server(McpServer::builder().prefix(prefix)).await;
        for (tool, own_name) in tools[5..].iter().zip(["a.b", "a_b", "поиск"]) {
            let name = tool.definition().name();
            assert!(
                name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
                "{name}"
            );
            assert_eq!(call(&tools, name, json!({})).await.text(), format!("{own_name} {{}}"));
        }
        assert_eq!(tools.len(), 8);
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_compiled_leaves_validation_to_the_server() {
    let tools = test_server(McpServer::builder()).await;
    assert_eq!(
        call(&tools, "odd_schema", json!({ "n": 0.5 })).await,
        ToolOutput::error("n must be whole")
    );
}

#[tokio::test]
async fn results_become_text_and_the_original_can_be_seen() {
    let originals = Log::new();
    let log = originals.clone();
    let tools =
        test_server(McpServer::builder().on_result(move |result, _| log.push(result.clone())))
            .await;
    let text = json!({ "type": "text", "text": "hi" });
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "AAAAAAA=" });
    let blob = json!({ "type": "resource", "resource": { "uri": "file:///a", "blob": "AAAA" } });
    let link = json!({ "type": "resource_link", "name": "b", "uri": "file:///b" });
    let long_uri = format!("https://files.example/{}", "c".repeat(900));
    let note = "[image: image/png, 5 bytes, not shown]";
    for (result, expected) in [
        (json!({ "content": [text, image] }), ToolOutput::content(format!("hi\n{note}"))),
        (json!({ "content": [text], "isError": true }), ToolOutput::error("hi")),
        (
            json!({ "content": [text], "structuredContent": { "a": 1 } }),
            ToolOutput::content("{\"a\":1}\nhi"),
        ),
        (
            json!({ "content": [{ "type": "text", "text": "{ \"a\": 1 }" }], "structuredContent": { "a": 1 } }),
            ToolOutput::content(r#"{"a":1}"#),
        ),
        (
            json!({ "content": [text], "structuredContent": { "result": "hi" } }),
            ToolOutput::content("hi"),
        ),
        (
            json!({ "content": [{ "type": "resource_link", "name": "c", "uri": long_uri }] }),
            ToolOutput::content(format!("[resource_link: {long_uri}]")),
        ),
        (
            json!({ "content": [blob, link] }),
            ToolOutput::content(
                "[resource: file:///a, 3 bytes, not shown]\n[resource_link: file:///b]",
            ),
        ),
        (
            json!({ "content": [image], "structuredContent": { "a": [image, "AAAAAAA="] } }),
            ToolOutput::content(format!("{}\n{note}", json!({ "a": [note, note] }))),
        ),
    ] {
        assert_eq!(call(&tools, "give", result).await, expected);
    }
    assert_eq!(originals.entries()[0]["content"][1], image);
}

#[tokio::test]
async fn a_call_that_times_out_is_canceled_on_the_server() {
    let tools = test_server(McpServer::builder()).await;
    let limited = [named(&tools, "hang").clone().timeout(20 * TICK)];
    assert_eq!(call(&limited, "hang", json!({})).await.reason(), Some("timeout"));
    let canceled = async {
        while !call(&tools, "list_state", json!({})).await.text().contains(r#""cancels":1"#) {
            tokio::time::sleep(TICK).await;
        }
    };
    tokio::time::timeout(3000 * TICK, canceled).await.expect("the server was never told");
}

#[tokio::test]
async fn a_hint_lets_a_call_repeat_only_if_it_is_trusted() {
    for is_trusted in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let journal =
            aist_client::journal::Journal::open(folder.path().join("runs.db")).await.unwrap();
        let (_service, client) =
            fake_with(Script::new().call("a_b", json!({})), |builder| builder.journal(journal))
                .await;
        let keyed = |tools: Vec<Tool>| -> RunOptions { options().key("k").tools(tools) };
        let started = CancellationToken::new();
        started
            .run_until_cancelled(
                client.run_task(request(), keyed(vec![stuck_tool("a_b", &started)])),
            )
            .await;

        let outcome = client
            .run_task(
                request(),
                keyed(test_server(McpServer::builder().trust_hints(is_trusted)).await),
            )
            .await;
        let is_unknown =
            outcome.map_err(|error| matches!(error.kind(), ErrorKind::OutcomeUnknown { .. })).err();
        assert_eq!(is_unknown, (!is_trusted).then_some(true));
    }
}

#[tokio::test]
async fn a_trusted_read_only_hint_leaves_no_doubt_after_a_timeout() {
    for is_trusted in [false, true] {
        let tools = test_server(McpServer::builder().trust_hints(is_trusted)).await;
        let hang = named(&tools, "hang").clone().timeout(TICK);
        let output = hang.call(json!({}), aist_client::ToolContext::new()).await.unwrap();
        assert_eq!(output.text().contains("may have had its effect"), !is_trusted);
    }
}

#[tokio::test]
async fn over_http_the_token_is_sent_and_never_shown() {
    let (server, _) = answering(ResponseTemplate::new(500).set_body_string(TOKEN)).await;
    let error = McpServer::builder()
        .token(TOKEN)
        .connect(server.uri() + "/mcp/?key=hunter2")
        .await
        .unwrap_err();
    let seen = server.received_requests().await.unwrap().remove(0);
    assert_eq!(
        (seen.url.path(), seen.headers["authorization"].to_str().unwrap()),
        ("/mcp/", &*format!("Bearer {TOKEN}"))
    );
    let shown = format!("{error:?}");
    assert!(
        shown.contains("500") && !shown.contains(TOKEN) && !shown.contains("hunter2"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_call_that_is_never_answered_times_out_after_five_minutes() {
    let tools = test_server(McpServer::builder()).await;
    tokio::time::pause();
    let output = tokio::time::timeout(HOUR, call(&tools, "hang", json!({}))).await.unwrap();
    assert_mentions(output.text(), &["no result within 300s"]);
}
