//! Any header can be sent to a server, and its value stays out of errors.

use aist_client::mcp::McpServer;
use wiremock::ResponseTemplate;

use super::raw::{RawServer, act, act_tool};
use crate::support::*;

#[tokio::test]
async fn a_header_goes_with_every_request() {
    let mut server = RawServer::new("api_key");
    let url = server.listen().await + "/mcp";
    assert_mentions(McpServer::connect(&url).await.unwrap_err(), &["401"]);
    let builder = McpServer::builder().header(" X-Api-Key", "open sesame\n");
    let tool = act_tool(&builder.connect(url).await.unwrap()).await;
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");
}

#[tokio::test]
async fn a_header_is_never_shown() {
    let (server, _) =
        answering(ResponseTemplate::new(403).set_body_string("bad key hunter2")).await;
    for (name, value, cause) in [
        ("X-Api-Key", "hunter2", "403"),
        ("Authorization", "Basic hunter2", "403"),
        ("X-Api-Key", "hunter2\nmore", "invalid value"),
        ("X-Api-Key: hunter2", "", "invalid name"),
        ("Mcp-Session-Id", "hunter2", "protocol"),
    ] {
        let builder = McpServer::builder().header(name, value);
        let shown =
            format!("{builder:?} {:?}", builder.clone().connect(server.uri()).await.unwrap_err());
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{shown}");
    }
}
