//! A gateway that requires a client certificate gets it, and any fault in it is named and never quoted.

use std::sync::Arc;

use aist_client::chat::{ChatOptions, OpenAiCompatible, execute};
use aist_client::{Cleanup, ClientBuilder};
use rcgen::KeyPair;
use tokio::io::AsyncWriteExt;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{RootCertStore, SupportedProtocolVersion};

use crate::support::chat::hello;
use crate::support::socket::{listen, read_head};
use crate::support::tls::{certificate_for, self_signed_with};
use crate::support::*;

/// A client's certificate and key, as PEM.
struct Identity {
    certificate: String,
    key: String,
    trusted: RootCertStore,
}

impl Identity {
    fn new() -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = certificate_for("client.example").self_signed(&key).unwrap();
        let mut trusted = RootCertStore::empty();
        trusted.add(certificate.der().clone()).unwrap();
        Self { certificate: certificate.pem(), key: key.serialize_pem(), trusted }
    }

    fn pem(&self) -> String {
        [&*self.certificate, &self.key].concat()
    }

    #[track_caller]
    fn assert_not_quoted_in(&self, text: &str) {
        let secret_lines = self.key.lines().filter(|line| !line.starts_with("-----"));
        assert!(secret_lines.into_iter().all(|line| !text.contains(line)), "{text}");
    }
}

/// A server that takes only `client`. Its one reply is both a completed task and a chat's answer. Returns its
/// URL and its certificate.
async fn gateway(
    client: &Identity,
    version: &'static SupportedProtocolVersion,
) -> (String, String) {
    let clients = WebPkiClientVerifier::builder_with_provider(
        Arc::new(client.trusted.clone()),
        Arc::new(default_provider()),
    );
    let (acceptor, pem) =
        self_signed_with(&certificate_for("127.0.0.1"), &[version], clients.build().unwrap());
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
