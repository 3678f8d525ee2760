//! An address is read as libpq reads it, or is refused with the parameter's name.

use aist_client::journal::Journal;
use reqwest::Url;

use crate::journal::store::Store;
use crate::support::child::{assert_passes, is_child, this_test};
use crate::support::socket::closed_port;
use crate::support::*;

#[tokio::test]
async fn what_cannot_be_done_is_refused_by_name_and_shows_no_password() {
    let (_socket, url) = closed_port();
    let host = url.trim_start_matches("http://");
    let with = |parameters: &str| format!("postgres://me:hunter2@{host}/db?{parameters}");
    for (location, cause) in [
        ("host=db dbname=app".into(), "postgres://"),
        ("dbname = app".into(), "postgres://"),
        ("Server=db;Password=hunter2".into(), "postgres://"),
        ("me:hunter2@db:5432/app".into(), "postgres://"),
        ("file:runs.db".into(), "sqlite://"),
        ("$DATABASE_URL".into(), "variable"),
        (format!("postgres://me:hunter2@{host},{host}/db"), "several hosts"),
        (with("host=127.0.0.1,127.0.0.1"), "several hosts"),
        (with("sslrootcert=system"), "sslrootcert=system"),
        (with("sslmode=require&sslrootcert=/no/such.crt"), "`sslrootcert`"),
        (with("sslmode=verify_full"), "`sslmode`"),
        (with("ssl_mode=verify-full"), "`ssl_mode`"),
        (with("channel_binding=require"), "`channel_binding`"),
        (with("sslpassword=hunter2"), "`sslpassword`"),
        (with("sslcrl=revoked.pem"), "`sslcrl`"),
        (with("gssencmode=require"), "`gssencmode`"),
        (with("password=a&hunter2"), "%26"),
    ] {
        let error = Journal::open(&location).await.unwrap_err();
        assert_mentions(&error, &[cause]);
        assert!(!error.is_transient() && !format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs a server from .ci/postgres: set TEST_POSTGRES_URL"]
async fn on_postgres_a_socket_folder_and_harmless_parameters_work() {
    let store = Store::postgres().await;
    let url = Url::parse(&store.location).unwrap();
    let folder = store.texts("SHOW unix_socket_directories").await.remove(0);
    let port = url.port().unwrap();
    let name = url.path();
    for location in [
        format!("postgres://postgres@{name}?host={folder}&port={port}"),
        format!("postgresql://{name}?user=postgres&host={folder}&port={port}&sslmode=require"),
        format!("postgres://postgres@{}:{port}{name}", folder.replace('/', "%2F")),
        format!(
            "{url}&connect_timeout=10&keepalives=1&channel_binding=prefer&target_session_attrs=read-write"
        ),
    ] {
        assert!(
            Journal::open(&location)
                .await
                .expect(&location)
                .find_runs("k")
                .await
                .unwrap()
                .is_empty()
        );
    }
}

#[tokio::test]
#[ignore = "needs a server from .ci/postgres: set TEST_POSTGRES_URL"]
async fn on_postgres_the_password_for_a_socket_is_found_under_localhost() {
    if !is_child() {
        let passwords = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&passwords, "localhost:*:*:needs_password:hunter2\n").unwrap();
        let mut command = this_test("on_postgres_the_password_for_a_socket_is_found");
        command.arg("--ignored").env("PGPASSFILE", passwords.path()).env("PGHOST", "db.invalid");
        return assert_passes(command).await;
    }
    let store = Store::postgres().await;
    let create_role = "DO $$ BEGIN CREATE ROLE needs_password LOGIN SUPERUSER PASSWORD 'hunter2';
        EXCEPTION WHEN duplicate_object THEN NULL; END $$";
    store.execute(create_role).await;
    let folder = store.texts("SHOW unix_socket_directories").await.remove(0);
    let port = Url::parse(&store.location).unwrap().port().unwrap();
    let place = format!("{}?host={folder}&port={port}", store.database_name());
    let wrong = Journal::open(format!("postgres://needs_password:wrong@/{place}")).await;
    assert_mentions(wrong.unwrap_err(), &["password"]);
    for location in [
        format!("postgres://needs_password@/{place}"),
        format!("postgres:///{place}&user=needs_password"),
    ] {
        let journal = Journal::open(&location).await.expect(&location);
        assert!(journal.find_runs("k").await.unwrap().is_empty());
    }
}

#[tokio::test]
#[ignore = "needs a server from .ci/postgres: set TEST_POSTGRES_URL"]
async fn on_postgres_a_root_certificate_is_checked_and_a_bad_one_fails_at_once() {
    let store = Store::postgres().await;
    let root = store.texts("SHOW data_directory").await.remove(0) + "/root.crt";
    let stranger = store.folder.path().join("other.crt");
    std::fs::write(
        &stranger,
        rcgen::generate_simple_self_signed(["other".into()]).unwrap().cert.pem(),
    )
    .unwrap();
    let stranger = stranger.display().to_string();
    for (host, mode, root, is_trusted) in [
        ("localhost", "require", &root, true),
        ("localhost", "require", &stranger, false),
        ("127.0.0.1", "require", &root, false),
        ("localhost", "verify-ca", &root, true),
        ("127.0.0.1", "verify-ca", &root, false),
        ("localhost", "verify-full", &root, true),
        ("localhost", "verify-full", &stranger, false),
        ("127.0.0.1", "verify-full", &root, false),
    ] {
        let mut url = Url::parse(&store.location).unwrap();
        url.set_host(Some(host)).unwrap();
        url.set_query(Some(&format!("sslmode={mode}&sslrootcert={root}")));
        let error = Journal::open(url.as_str()).await.err();
        assert_eq!(error.is_none(), is_trusted, "{url}: {error:?}");
        if let Some(error) = error {
            assert_mentions(&error, &["certificate", "sslrootcert"]);
            assert!(!error.is_transient());
        }
    }
}
