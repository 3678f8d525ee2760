//! When a Postgres connection has TLS, how its certificate is checked, and what a refusal says.

use aist_client::journal::Journal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use crate::support::child::{assert_passes, is_child, this_test};
use crate::support::socket::{listen, refuse_start_up};
use crate::support::tls::{certificate_for, of_version_1, self_signed};
use crate::support::*;

const ACCEPTED: &str = "the handshake is over";

/// Starts a server that knows only the start of the protocol over TLS, and then answers with the error
/// [`ACCEPTED`]. Returns its port.
async fn server(acceptor: TlsAcceptor) -> u16 {
    listen(move |mut stream| {
        let acceptor = acceptor.clone();
        async move {
            stream.read_u64().await?;
            stream.write_all(b"S").await?;
            let mut stream = acceptor.accept(stream).await?;
            refuse_start_up(&mut stream, "28000", ACCEPTED).await?;
            stream.shutdown().await
        }
    })
    .await
}

/// Why a journal cannot be opened on a server whose certificate is for `db.example`.
async fn refusal(parameters: &str, start_of_root_file: &str) -> String {
    let (acceptor, pem) = self_signed(&certificate_for("db.example"));
    let port = server(acceptor).await;
    let root = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&root, [start_of_root_file, &pem].concat()).unwrap();
    let url = format!(
        "postgres://me@127.0.0.1:{port}/db?sslrootcert={}&{parameters}",
        root.path().display()
    );
    Journal::open(url).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_certificate_for_another_name_is_refused_with_the_way_to_give_its_name() {
    for mode in ["verify-ca", "require", "verify-full"] {
        let by_address = refusal(&format!("sslmode={mode}"), "").await;
        assert_mentions(&by_address, &["certificate", "`hostaddr`"]);
        assert!(!by_address.contains("require"), "{by_address}");

        let by_name = format!("sslmode={mode}&host=db.example&hostaddr=127.0.0.1");
        assert_mentions(refusal(&by_name, "").await, &[ACCEPTED]);
    }
}

#[tokio::test]
async fn the_file_of_roots_may_start_with_a_byte_order_mark() {
    let parameters = "sslmode=verify-full&host=db.example&hostaddr=127.0.0.1";
    assert_mentions(refusal(parameters, "\u{feff}").await, &[ACCEPTED]);
}

#[tokio::test]
async fn allow_uses_tls_where_the_server_has_it() {
    assert_mentions(refusal("sslmode=allow", "").await, &[ACCEPTED]);
}

#[tokio::test]
async fn a_certificate_of_version_1_is_named_as_the_cause() {
    let port = server(of_version_1()).await;
    let error = Journal::open(format!("postgres://me@127.0.0.1:{port}/db")).await.unwrap_err();
    assert_mentions(&error, &["X.509 version 1"]);
    assert!(!error.is_transient() && !error.to_string().contains("sslrootcert"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn hostaddr_is_reached_over_tcp_and_tls_whatever_socket_is_set() {
    if !is_child() {
        let folder = tempfile::tempdir().unwrap();
        let mut command = this_test("hostaddr_is_reached_over_tcp_and_tls_whatever_socket_is_set");
        command.env("PGHOST", folder.path());
        return assert_passes(command).await;
    }
    let (acceptor, pem) = self_signed(&certificate_for("127.0.0.1"));
    let port = server(acceptor).await;
    let folder = std::env::var("PGHOST").unwrap();
    std::fs::write(format!("{folder}/root.crt"), pem).unwrap();
    let rest =
        format!("hostaddr=127.0.0.1&port={port}&sslmode=verify-full&sslrootcert={folder}/root.crt");
    for url in [
        format!("postgres:///db?user=me&{rest}"),
        format!("postgres://me@/db?{rest}"),
        format!("postgres://me@/db?host={folder}&{rest}"),
        format!("postgres://me@{}/db?{rest}", folder.replace('/', "%2F")),
    ] {
        assert_mentions(Journal::open(&url).await.unwrap_err(), &[ACCEPTED]);
    }
}
