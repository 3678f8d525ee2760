//! A server with a private certificate, and one that wants the client's, are reached over real TLS.

use aist_client::mcp::McpServer;
use tokio::net::TcpStream;
use tokio_rustls::rustls::SupportedProtocolVersion;
use tokio_rustls::rustls::version::{TLS12, TLS13};

use super::raw::{RawServer, act, act_tool};
use crate::support::socket::listen;
use crate::support::tls::Identity;
use crate::support::*;

/// Puts a gateway that takes only `client` before the server. Returns its URL and its certificate.
async fn behind_tls(
    server: &mut RawServer,
    client: &Identity,
    version: &'static SupportedProtocolVersion,
) -> (String, String) {
    let address = server.listen().await.replace("http://", "");
    let (acceptor, pem) = client.acceptor(version);
    let port = listen(move |stream| {
        let (handshake, address) = (acceptor.accept(stream), address.clone());
        async move {
            let mut outside = handshake.await?;
            let mut inside = TcpStream::connect(address).await?;
            tokio::io::copy_bidirectional(&mut outside, &mut inside).await.map(drop)
        }
    })
    .await;
    (format!("https://127.0.0.1:{port}/mcp/"), pem)
}

#[tokio::test]
async fn a_tool_runs_with_both_certificates_and_the_error_names_the_one_that_is_missing() {
    let identity = Identity::new();
    for version in [&TLS13, &TLS12] {
        let mut server = RawServer::new("");
        let (url, root) = behind_tls(&mut server, &identity, version).await;
        let trusting = McpServer::builder().root_certificates(root);
        for (builder, advice) in [
            (McpServer::builder(), "`root_certificates`"),
            (trusting.clone(), "`client_certificate`"),
        ] {
            assert_mentions(builder.connect(&url).await.unwrap_err(), &[advice]);
        }
        let builder = trusting.client_certificate(identity.pem());
        identity.assert_not_quoted_in(&format!("{builder:?}"));
        let tool = act_tool(&builder.connect(&url).await.unwrap()).await;
        assert_eq!(act(&tool, "").await.unwrap().text(), "done");
    }
}

#[tokio::test]
async fn a_text_that_is_no_certificate_is_refused_by_name() {
    let (server, _) = answering(wiremock::ResponseTemplate::new(500)).await;
    for (builder, cause) in [
        (McpServer::builder().root_certificates("root.pem"), "root certificates"),
        (McpServer::builder().client_certificate("client.pem"), "client certificate"),
    ] {
        let error = builder.connect(server.uri()).await.unwrap_err();
        assert_kind!(error, InvalidInput { .. });
        assert_mentions(error, &[cause]);
    }
}
