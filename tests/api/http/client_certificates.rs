//! A gateway that requires a client certificate gets it, and any fault in it is named and never quoted.

use aist_client::chat::{ChatOptions, OpenAiCompatible, execute};
use aist_client::{Cleanup, ClientBuilder};
use tokio::io::AsyncWriteExt;
use tokio_rustls::rustls::SupportedProtocolVersion;
use tokio_rustls::rustls::version::{TLS12, TLS13};

use crate::support::chat::hello;
use crate::support::socket::{listen, read_head};
use crate::support::tls::Identity;
use crate::support::*;

/// A server that takes only `client`. Its one reply is both a completed task and a chat's answer. Returns its
/// URL and its certificate.
async fn gateway(
    client: &Identity,
    version: &'static SupportedProtocolVersion,
) -> (String, String) {
    let (acceptor, pem) = client.acceptor(version);
    let port = listen(move |stream| {
        let handshake = acceptor.accept(stream);
        async move {
            let mut stream = handshake.await?;
            read_head(&mut stream).await?;
            let body =
                r#"{"uuid":"t1","status":"completed","choices":[{"message":{"content":"Hi."}}]}"#;
            let head =
                format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", body.len());
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
        }
    })
    .await;
    (format!("https://127.0.0.1:{port}"), pem)
}

async fn builder_for(
    client: &Identity,
    version: &'static SupportedProtocolVersion,
) -> ClientBuilder {
    let (url, root) = gateway(client, version).await;
    builder(url, TOKEN).root_certificates(root)
}

#[tokio::test]
async fn a_run_and_a_chat_pass_with_the_certificate_however_its_file_was_saved() {
    let identity = Identity::new();
    let key_first = format!("\u{feff}{}\u{feff}{}", identity.key, identity.certificate);
    for (version, pem) in [(&TLS13, identity.pem()), (&TLS12, key_first.replace('\n', "\r\n"))] {
        let client = builder_for(&identity, version).await.client_certificate(pem).build().unwrap();
        client.run_task(request(), options()).await.unwrap();
    }
    let (url, root) = gateway(&identity, &TLS13).await;
    let provider = OpenAiCompatible::builder(url, "m").root_certificates(root);
    let provider = provider.client_certificate(identity.pem()).build().unwrap();
    let reply = execute(&provider, &mut hello(), ChatOptions::new()).await.unwrap();
    assert_eq!(reply.message.text(), "Hi.");
}

#[tokio::test]
async fn with_none_or_a_strangers_the_run_fails_at_once_with_the_cause_and_no_task() {
    let (identity, stranger) = (Identity::new(), Identity::new());
    for version in [&TLS13, &TLS12] {
        let bare = builder_for(&identity, version).await;
        let wrong = bare.clone().client_certificate(stranger.pem());
        for (builder, cause) in
            [(bare, "requires a client certificate"), (wrong, "refused the client certificate")]
        {
            let error = builder.build().unwrap().run_task(request(), options()).await.unwrap_err();
            assert_mentions(&error, &[cause, "`client_certificate`"]);
            assert!(!error.is_transient() && !error.may_have_created_task(), "{error:?}");
            assert_eq!(error.cleanup(), Cleanup::NotNeeded);
        }
    }
}

#[test]
fn a_key_that_is_missing_or_wrong_is_refused_by_name_and_is_not_quoted() {
    let (identity, other) = (Identity::new(), Identity::new());
    let Identity { certificate, key, .. } = &identity;
    let encrypted = key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY");
    let cut_off = key.lines().take(2).collect::<Vec<_>>().join("\n");
    let no_key = certificate.replace("CERTIFICATE", "PRIVATE KEY");
    for (pem, cause) in [
        (certificate.clone(), "no private key"),
        (key.clone(), "no certificate"),
        ("client.pem".into(), "no certificate"),
        (format!("{certificate}{encrypted}"), "encrypted"),
        (format!("{certificate}{cut_off}"), "not valid PEM"),
        (format!("{}{key}", other.certificate), "does not belong"),
        (format!("{certificate}{no_key}"), "private key"),
    ] {
        let builder = builder("https://127.0.0.1", TOKEN).client_certificate(pem);
        identity.assert_not_quoted_in(&format!("{builder:?}"));
        let error = builder.build().unwrap_err();
        assert_kind!(error, InvalidInput { .. });
        assert_mentions(&error, &["client certificate", cause]);
        identity.assert_not_quoted_in(&format!("{error:?}"));
    }
}
