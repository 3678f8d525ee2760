//! Servers that bend the protocol work, and those that cannot work are told apart.

use aist_client::mcp::McpServer;
use serde_json::json;
use wiremock::matchers::method;
use wiremock::{Mock, ResponseTemplate};

use super::raw::{RawServer, TRANSPORTS, Transport, act, act_tool};
use crate::support::*;

#[tokio::test]
async fn text_that_is_not_the_protocol_is_skipped() {
    let mut server = RawServer::new("banner");
    let tool = server.tool(Transport::Stdio).await;
    let reply = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"hi"}]}}"#;
    for noise in ["working...", "{ rows: 3 }\n", "{\"id\":7,\"msg\":\"working\"}\n"] {
        assert_eq!(act(&tool, &format!("{noise}{reply}")).await.unwrap().text(), "hi");
    }
    assert_mentions(with_causes(act(&tool, "die").await.unwrap_err()), &["Welcome!"]);
}

#[tokio::test]
async fn one_odd_tool_never_costs_the_others() {
    for transport in TRANSPORTS {
        let mut server = RawServer::new("odd_tools");
        let tools = server.open(transport, McpServer::builder()).await.tools().await.unwrap();
        let listed = tools.iter().map(aist_client::Tool::definition);
        let listed: Vec<_> = listed.map(|tool| json!([tool.name(), tool.input_schema()])).collect();
        let empty = json!({ "type": "object", "properties": {} });
        let nested = json!({ "options": empty, "tags": { "type": "array", "items": {} } });
        let nested = json!({ "type": "object", "properties": nested });
        assert_eq!(
            json!(listed),
            json!([["bare", empty], ["nulls", empty], ["nested", nested], ["act", empty]])
        );
    }
}

#[tokio::test]
async fn a_server_of_revision_2026_07_28_alone_works() {
    for transport in TRANSPORTS {
        let mut server = RawServer::new("modern");
        assert_eq!(act(&server.tool(transport).await, "").await.unwrap().text(), "done");
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    let mut server = RawServer::new("");
    let connected = McpServer::connect(server.listen().await + "/mcp").await.unwrap();
    assert_eq!(act(&act_tool(&connected).await, "").await.unwrap().text(), "done");

    let elsewhere = mock_server().await;
    let (first, _) =
        answering(ResponseTemplate::new(307).insert_header("location", elsewhere.uri())).await;
    assert_mentions(
        McpServer::builder().token(TOKEN).connect(first.uri()).await.unwrap_err(),
        &["307"],
    );
    assert!(elsewhere.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn the_old_transport_is_named() {
    let (server, _) = answering(ResponseTemplate::new(405)).await;
    let events = ResponseTemplate::new(200)
        .set_body_raw("event: endpoint\ndata: /messages\n\n", "text/event-stream");
    Mock::given(method("GET")).respond_with(events).mount(&server).await;
    assert_mentions(McpServer::connect(server.uri()).await.unwrap_err(), &["HTTP+SSE"]);
}

#[tokio::test]
async fn an_http_failure_is_one_plain_sentence_with_the_status() {
    for status in [400, 401, 403, 404, 429, 502] {
        let reply = ResponseTemplate::new(status).insert_header("www-authenticate", "Bearer");
        let (server, _) = answering(reply).await;
        let message = with_causes(McpServer::connect(server.uri()).await.unwrap_err());
        assert_mentions(&message, &[&format!("HTTP {status}")]);
        assert!(!message.contains("::") && !message.contains("Transport"), "{message}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn pings_from_a_child_that_never_reads_take_bounded_memory() {
    let server = RawServer::new("");
    let (service, _) =
        fake(aist_client::testing::Script::new().call("act", json!({ "then": "flood" }))).await;
    let child = server.command();
    let variables =
        child.get_envs().filter_map(|(name, value)| Some([name, value?].join("=".as_ref())));
    let mut command = crate::support::example::example_on("mcp", &service);
    command.arg("env").args(variables).arg(child.get_program());
    let client = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    while server.effects().is_empty() {
        assert!(super::raw::is_alive(&client.id().unwrap().to_string()));
        tokio::time::sleep(TICK).await;
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.id().unwrap())).unwrap();
    super::raw::signal("KILL", &server.effects()[0]);
    let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    assert!(heap.trim_end_matches("kB").trim().parse::<u32>().unwrap() < 50_000, "{heap}");
}
