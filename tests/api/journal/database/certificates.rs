//! Wherever a Postgres server's certificate is checked, its name is checked too.

use aist_client::journal::Journal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::socket::{listen, refuse_start_up};
use crate::support::tls::{certificate_for, self_signed};
use crate::support::*;

const ACCEPTED: &str = "the handshake is over";

/// Why a journal cannot be opened on a server whose certificate is for `db.example`. The server knows only
/// the start of the protocol, and then answers with the error [`ACCEPTED`].
async fn refusal(parameters: &str, start_of_root_file: &str) -> String {
    let (acceptor, pem) = self_signed(&certificate_for("db.example"));
    let port = listen(move |mut stream| {
        let acceptor = acceptor.clone();
        async move {
            stream.read_u64().await?;
            stream.write_all(b"S").await?;
            let mut stream = acceptor.accept(stream).await?;
            refuse_start_up(&mut stream, "28000", ACCEPTED).await?;
            stream.shutdown().await
        }
    })
    .await;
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
