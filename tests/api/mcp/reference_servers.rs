//! The protocol's own servers. `TEST_MCP_SERVERS` is the `node_modules/.bin` that has them.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use aist_client::Tool;
use aist_client::mcp::McpServer;
use serde_json::{Value, json};

use super::call;
use crate::support::socket::closed_port;
use crate::support::*;

fn server(name: &str) -> Command {
    Command::new(
        PathBuf::from(std::env::var("TEST_MCP_SERVERS").expect("TEST_MCP_SERVERS"))
            .join(format!("mcp-server-{name}")),
    )
}

async fn check_everything(tools: &[Tool]) {
    assert_mentions(call(tools, "get-sum", json!({ "a": "2", "b": 3 })).await.text(), &["5"]);
    assert_mentions(
        call(tools, "get-tiny-image", json!({})).await.text(),
        &["[image: image/png, ", " bytes, not shown]"],
    );
    let weather = call(tools, "get-structured-content", json!({ "location": "Chicago" })).await;
    assert!(weather.text().parse::<Value>().unwrap()["temperature"].is_number());
}

#[tokio::test]
#[ignore = "needs servers from npm: set TEST_MCP_SERVERS"]
async fn filesystem_reads_text_notes_an_image_and_refuses_what_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = server("filesystem");
    command.arg(folder.path());
    let tools = McpServer::spawn(command).await.unwrap().tools().await.unwrap();
    let path = |name| json!({ "path": folder.path().join(name) });
    std::fs::write(folder.path().join("a.txt"), "héllo").unwrap();
    std::fs::write(folder.path().join("a.png"), [0; 300]).unwrap();

    assert_mentions(call(&tools, "read_text_file", path("a.txt")).await.text(), &["héllo"]);
    let image = call(&tools, "read_media_file", path("a.png")).await;
    assert!(image.text().contains("300 bytes") && !image.text().contains("AAAA"), "{image:?}");
    assert!(call(&tools, "read_text_file", path("b.txt")).await.is_error());
}

#[tokio::test]
#[ignore = "needs servers from npm: set TEST_MCP_SERVERS"]
async fn everything_works_over_stdio() {
    check_everything(&McpServer::spawn(server("everything")).await.unwrap().tools().await.unwrap())
        .await;
}

#[tokio::test]
#[ignore = "needs servers from npm: set TEST_MCP_SERVERS"]
async fn everything_works_over_http_also_after_a_restart() {
    let (socket, url) = closed_port();
    let address = socket.local_addr().unwrap();
    drop(socket);
    let mut command = tokio::process::Command::from(server("everything"));
    command.arg("streamableHttp").env("PORT", address.port().to_string());
    command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let mut tools = Vec::new();
    for _ in 0..2 {
        let mut process = command.spawn().unwrap();
        until(|| std::net::TcpStream::connect(address).is_ok()).await;
        if tools.is_empty() {
            tools = McpServer::connect(format!("{url}/mcp")).await.unwrap().tools().await.unwrap();
        }
        check_everything(&tools).await;
        process.kill().await.unwrap();
    }
}
