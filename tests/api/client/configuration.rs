//! Settings as people paste them.

use std::sync::Arc;
use std::time::Duration;

use aist_client::Client;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;

use crate::support::socket::{listen, read_head};
use crate::support::*;

#[tokio::test]
async fn pasted_urls_and_tokens_work() {
    for (url, token, expected_path) in [
        ("{}", "abc", "/api/tasks/t1"),
        ("  {}/ \n", "abc\r\n", "/api/tasks/t1"),
        ("{}", "\u{feff}\"abc\",", "/api/tasks/t1"),
        ("{}", "'Authorization: Bearer abc'", "/api/tasks/t1"),
        ("{}", "export AIST_TOKEN=“abc”\u{200b}", "/api/tasks/t1"),
        ("{}", "Bearer Bearer <abc>", "/api/tasks/t1"),
        ("{}/agent/v2", "Bearer abc", "/agent/v2/api/tasks/t1"),
        ("{}/agent//#top", " bearer  abc\n", "/agent/api/tasks/t1"),
    ] {
        let (server, _) = answering(json_reply(200, &task("pending"))).await;
        Client::new(url.replace("{}", &server.uri()), token).unwrap().get_task("t1").await.unwrap();
        let seen = server.received_requests().await.unwrap().remove(0);
        assert_eq!(seen.url.path(), expected_path);
        assert_eq!(seen.headers["authorization"], "Bearer abc");
    }
}

#[test]
fn a_wrong_setting_is_named() {
    let valid = || Client::builder("https://aist.example", TOKEN);
    for (builder, cause) in [
        (Client::builder("aist.example", TOKEN), "no scheme"),
        (Client::builder("localhost:8080", TOKEN), "no scheme"),
        (Client::builder(TOKEN, "https://aist.example"), "no scheme"),
        (Client::builder(" ", TOKEN), "base URL is empty"),
        (Client::builder("ftp://aist.example", TOKEN), "scheme other than"),
        (Client::builder("https://", TOKEN), "not a valid URL"),
        (Client::builder("https://me:pw@aist.example", TOKEN), "password"),
        (Client::builder("https://aist.example", " \n"), "token is empty"),
        (Client::builder("https://aist.example", "Bearer "), "token is empty"),
        (Client::builder("https://aist.example", format!("{TOKEN}\nmore")), "line break"),
        (valid().header("x y", "1"), "invalid name"),
        (valid().header("x", "a\nb"), "invalid value"),
        (valid().header("Authorization", TOKEN), "made from the token"),
        (valid().proxy("http://"), "proxy URL"),
        (valid().proxy(format!("htp://me:{TOKEN}@127.0.0.1:1")), "proxy URL"),
        (valid().proxy("http:/127.0.0.1:99999"), "proxy URL"),
        (Client::builder("https://aist.example", format!("{TOKEN}…")), "shortened"),
        (Client::builder("https://aist.example", "$AIST_TOKEN"), "variable"),
        (valid().root_certificates("ca.pem"), "not PEM"),
        (valid().max_active_tasks(0), "no run start"),
        (valid().request_timeout(Duration::ZERO), "timeout of zero"),
    ] {
        let error = builder.build().unwrap_err();
        assert_kind!(error, InvalidInput { .. });
        assert!(!format!("{error:?}").contains(TOKEN));
        assert_mentions(error, &[cause]);
    }
}

#[tokio::test]
async fn requests_go_through_the_proxy_with_the_extra_headers() {
    let (origin, _) = answering(json_reply(200, &task("failed"))).await;
    let (proxy, _) = answering(json_reply(200, &task("pending"))).await;
    let client = builder(origin.uri(), TOKEN)
        .proxy(proxy.uri())
        .header("X-Team", "billing\n")
        .build()
        .unwrap();
    assert_eq!(client.get_task("t1").await.unwrap().status.as_str(), "pending");
    assert_eq!(proxy.received_requests().await.unwrap()[0].headers["x-team"], "billing");
}

#[tokio::test]
async fn a_private_certificate_is_trusted_only_when_given() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into())
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let port = listen(move |stream| {
        let handshake = acceptor.accept(stream);
        async move {
            let mut stream = handshake.await?;
            read_head(&mut stream).await?;
            let body = task("pending").to_string();
            let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            stream.write_all(reply.as_bytes()).await?;
            stream.shutdown().await
        }
    })
    .await;
    let url = format!("https://127.0.0.1:{port}");

    let wary = builder(&url, TOKEN).retry_policy(no_retries()).build().unwrap();
    let error = wary.get_task("t1").await.unwrap_err();
    assert_kind!(error, Connect { .. });
    assert!(!error.is_transient());
    assert_mentions(error, &["certificate", "`root_certificates`"]);

    let trusting = builder(url, TOKEN).root_certificates(identity.cert.pem()).build().unwrap();
    assert_eq!(trusting.get_task("t1").await.unwrap().uuid, "t1");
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
async fn a_url_may_be_in_quotes() {
    let (server, _) = answering(json_reply(200, &task("pending"))).await;
    for url in [format!("\"{}\"", server.uri()), format!(" '{}/'\n", server.uri())] {
        assert_eq!(client_for(&url).get_task("t1").await.unwrap().uuid, "t1");
        let proxied = builder(server.uri(), TOKEN).proxy(url).build().unwrap();
        assert_eq!(proxied.get_task("t1").await.unwrap().uuid, "t1");
    }
}

#[tokio::test]
async fn a_404_under_a_base_url_that_ends_in_api_says_to_remove_that() {
    let (service, client) = fake(one_call()).await;
    for ending in ["/api", "/api/", "/api/tasks"] {
        let mistaken = builder(service.url() + ending, service.token()).build().unwrap();
        let error = mistaken.create_task(&request()).await.unwrap_err();
        assert_mentions(error, &["404", &format!("remove `{}`", ending.trim_end_matches('/'))]);
    }
    assert!(!client.get_task("gone").await.unwrap_err().to_string().contains("remove"));

    let (server, _) = answering(json_reply(200, &task("pending"))).await;
    client_for(server.uri() + "/api").get_task("t1").await.unwrap();
    assert_eq!(server.received_requests().await.unwrap()[0].url.path(), "/api/api/tasks/t1");
}
