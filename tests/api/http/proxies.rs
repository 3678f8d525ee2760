//! A proxy that is set is used and never bypassed, except that one from the environment skips loopback.

use std::env;

use tokio::io::AsyncReadExt;

use crate::support::child::{assert_passes, is_child, this_test};
use crate::support::socket::{closed_port, listen};
use crate::support::*;

/// A server whose task has failed, and a URL of it that does not count as loopback.
async fn origin_elsewhere() -> (wiremock::MockServer, String) {
    let (origin, _) = answering(json_reply(200, &task("failed"))).await;
    let url = origin.uri().replace("127.0.0.1", "0.0.0.0");
    (origin, url)
}

/// Runs the test again in a child that has only these proxy variables.
async fn in_child_with(test: &str, variables: &[(&str, &str)]) {
    let mut command = this_test(test);
    for (name, _) in env::vars().filter(|(name, _)| name.to_lowercase().ends_with("_proxy")) {
        command.env_remove(name);
    }
    command.envs(variables.iter().copied());
    assert_passes(command).await;
}

async fn status_from(url: &str) -> aist_client::Result<String> {
    let client = builder(url, TOKEN).retry_policy(no_retries()).build()?;
    Ok(client.get_task("t1").await?.status.to_string())
}

#[tokio::test]
async fn requests_go_through_the_proxy_with_the_extra_headers() {
    let (origin, _) = answering(json_reply(200, &task("failed"))).await;
    let (proxy, _) = answering(json_reply(200, &task("pending"))).await;
    let builder = builder(origin.uri(), TOKEN).proxy(proxy.uri()).header("X-Team", "billing\n");
    assert_eq!(builder.build().unwrap().get_task("t1").await.unwrap().status.as_str(), "pending");
    assert_eq!(proxy.received_requests().await.unwrap()[0].headers["x-team"], "billing");
}

#[tokio::test]
async fn a_socks_proxy_is_spoken_to_and_never_bypassed() {
    let (origin, _) = answering(json_reply(200, &task("pending"))).await;
    let versions = Log::new();
    let log = versions.clone();
    let port = listen(move |mut stream| {
        let log = log.clone();
        async move { stream.read_u8().await.map(|version| log.push(version)) }
    })
    .await;
    let builder = builder(origin.uri(), TOKEN).retry_policy(no_retries());
    let client = builder.proxy(format!("socks5://127.0.0.1:{port}")).build().unwrap();
    assert_kind!(client.get_task("t1").await.unwrap_err(), Connect { .. });
    assert_eq!(versions.entries(), [5]);
}

#[tokio::test]
async fn a_proxy_from_the_environment_serves_all_but_loopback() {
    if is_child() {
        let (origin, url) = origin_elsewhere().await;
        assert_eq!(status_from(&origin.uri()).await.unwrap(), "failed");
        assert_eq!(status_from(&url).await.unwrap(), "pending");
        return;
    }
    let (proxy, _) = answering(json_reply(200, &task("pending"))).await;
    let quoted = format!("\"{}\"", proxy.uri());
    for variable in [("http_proxy", &*proxy.uri()), ("ALL_PROXY", &quoted)] {
        in_child_with("a_proxy_from_the_environment_serves_all_but_loopback", &[variable]).await;
    }
}

#[tokio::test]
async fn a_proxy_from_the_environment_that_is_down_or_misspelt_is_named() {
    if is_child() {
        let (_origin, url) = origin_elsewhere().await;
        let error = status_from(&url).await.unwrap_err();
        assert!(!format!("{error:?}").contains("hunter2"));
        let of_mcp = aist_client::mcp::McpServer::connect(&url).await.unwrap_err();
        assert_mentions(of_mcp, &["`HTTP_PROXY`"]);
        return assert_mentions(error, &["proxy", "`HTTP_PROXY`"]);
    }
    let (_socket, closed) = closed_port();
    for scheme in ["http://me:hunter2@", "htp://me:hunter2@"] {
        let variables = [("HTTP_PROXY", &*closed.replace("http://", scheme))];
        in_child_with("that_is_down_or_misspelt_is_named", &variables).await;
    }
}

#[tokio::test]
async fn a_host_in_no_proxy_is_reached_directly() {
    if is_child() {
        let (_origin, url) = origin_elsewhere().await;
        return assert_eq!(status_from(&url).await.unwrap(), "failed");
    }
    let (proxy, _) = answering(json_reply(200, &task("pending"))).await;
    let variables = [("HTTP_PROXY", &*proxy.uri()), ("no_proxy", "example.com, 0.0.0.0/8")];
    in_child_with("a_host_in_no_proxy_is_reached_directly", &variables).await;
}
