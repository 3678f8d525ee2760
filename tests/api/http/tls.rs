//! Which certificates are trusted, what a refusal says, and which version of HTTP is spoken.

use aist_client::Error;
use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, date_time_ymd};
use tokio::io::AsyncWriteExt;

use crate::support::child::{assert_passes, is_child, this_test};
use crate::support::socket::{listen, read_head};
use crate::support::tls::{certificate_for, self_signed};
use crate::support::*;

/// Returns the server's URL and its certificate. The uuid of its task is the protocol that was agreed on.
async fn server(certificate: &CertificateParams) -> (String, String) {
    let (acceptor, pem) = self_signed(certificate);
    let port = listen(move |stream| {
        let handshake = acceptor.accept(stream);
        async move {
            let mut stream = handshake.await?;
            let protocol = stream.get_ref().1.alpn_protocol().unwrap_or_default().escape_ascii();
            let body = format!(r#"{{"uuid":"{protocol}","status":"pending"}}"#);
            read_head(&mut stream).await?;
            let reply = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            stream.write_all(reply.as_bytes()).await?;
            stream.shutdown().await
        }
    })
    .await;
    (format!("https://127.0.0.1:{port}"), pem)
}

async fn protocol_with(url: &str, roots: &str) -> Result<String, Error> {
    let builder = builder(url, TOKEN).retry_policy(no_retries()).root_certificates(roots);
    Ok(builder.build()?.get_task("t1").await?.uuid)
}

#[tokio::test]
async fn a_private_certificate_is_refused_at_once_unless_it_is_given() {
    let (url, _) = server(&certificate_for("127.0.0.1")).await;
    let wary = builder(&url, TOKEN).retry_policy(no_retries()).build().unwrap();
    let error = wary.get_task("t1").await.unwrap_err();
    assert_kind!(error, Connect { .. });
    assert!(!error.is_transient());
    assert_mentions(error, &["certificate", "`root_certificates`"]);
}

#[tokio::test]
async fn http_1_is_spoken_to_a_server_that_prefers_http_2() {
    let (url, pem) = server(&certificate_for("127.0.0.1")).await;
    assert_eq!(protocol_with(&url, &pem).await.unwrap(), "http/1.1");
}

#[tokio::test]
async fn every_root_of_a_bundle_is_read_whatever_byte_order_marks_it_has() {
    let (url, pem) = server(&certificate_for("127.0.0.1")).await;
    let (_, other) = self_signed(&certificate_for("other.example"));
    for bundle in [format!("\u{feff}{pem}{other}"), format!("\u{feff}{other}\u{feff}{pem}")] {
        protocol_with(&url, &bundle).await.unwrap();
    }
}

#[tokio::test]
async fn a_given_certificate_that_is_refused_gets_its_real_cause() {
    let mut authority = certificate_for("127.0.0.1");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let mut expired = certificate_for("127.0.0.1");
    expired.not_after = date_time_ymd(2001, 1, 1);
    let foreign = certificate_for("other.example");
    let mut for_clients = certificate_for("127.0.0.1");
    for_clients.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    for (certificate, cause) in
        [(authority, "CA:TRUE"), (expired, "clock"), (foreign, "name"), (for_clients, "extensions")]
    {
        let (url, pem) = server(&certificate).await;
        let error = protocol_with(&url, &pem).await.unwrap_err();
        assert!(
            !error.is_transient() && !error.to_string().contains("root_certificates"),
            "{error}"
        );
        assert_mentions(error, &[cause]);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_system_with_no_root_certificates_is_told_to_install_them() {
    if !is_child() {
        let nothing = tempfile::tempdir().unwrap();
        let mut command = this_test("a_system_with_no_root_certificates_is_told_to_install_them");
        command.env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", nothing.path());
        return assert_passes(command).await;
    }
    let (url, pem) = server(&certificate_for("127.0.0.1")).await;
    assert_mentions(builder(&url, TOKEN).build().unwrap_err(), &["install", "`root_certificates`"]);
    protocol_with(&url, &pem).await.unwrap();
}
