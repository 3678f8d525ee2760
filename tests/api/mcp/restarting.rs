//! With `restart(true)`, the next call starts a dead child again, and no call is sent twice.

use aist_client::mcp::McpServer;

use super::raw::{RawServer, Transport, act, act_tool, is_alive, signal};
use crate::support::*;

#[tokio::test]
async fn a_child_that_dies_while_idle_or_in_a_call_is_started_once_for_all_later_calls() {
    let mut server = RawServer::new("");
    let tool =
        act_tool(&server.open(Transport::Stdio, McpServer::builder().restart(true)).await).await;
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");
    let first = &server.effects()[0];
    signal("KILL", first);
    // Without a yield, so that the client has not noticed the death when the calls begin.
    while is_alive(first) {}
    let (one, other) = tokio::join!(act(&tool, ""), act(&tool, ""));
    assert_eq!([one.unwrap().text(), other.unwrap().text()], ["done"; 2]);
    assert_mentions(with_causes(act(&tool, "die").await.unwrap_err()), &["may have run"]);
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");

    let mut processes = server.effects();
    assert_eq!(processes.len(), 5);
    processes.dedup();
    assert_eq!(processes.len(), 3);
}

#[tokio::test]
async fn a_child_that_keeps_dying_is_not_started_without_end() {
    let mut server = RawServer::new("");
    let tool =
        act_tool(&server.open(Transport::Stdio, McpServer::builder().restart(true)).await).await;
    for _ in 0..6 {
        act(&tool, "die").await.unwrap_err();
    }
    assert_mentions(with_causes(act(&tool, "").await.unwrap_err()), &["did not run", "5 times"]);
    assert_eq!(server.effects().len(), 6);
}

#[tokio::test]
async fn a_shutdown_ends_the_child_for_good() {
    let mut server = RawServer::new("");
    let connected = server.open(Transport::Stdio, McpServer::builder().restart(true)).await;
    let tool = act_tool(&connected).await;
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");
    connected.shutdown().await;
    assert!(!is_alive(&server.effects()[0]));
    assert_mentions(with_causes(act(&tool, "").await.unwrap_err()), &["did not run", "shut down"]);
}
