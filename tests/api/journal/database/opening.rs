//! Opening a journal works as people name one, or says why not.

use std::fs;

use aist_client::journal::Journal;
use futures_util::future::try_join_all;
use serde_json::json;
use wiremock::Mock;
use wiremock::matchers::method;

use crate::journal::store::*;
use crate::support::socket::closed_port;
use crate::support::*;

on_both_stores!(
    many_that_open_a_new_journal_at_once_all_succeed,
    a_newer_schema_is_refused_and_left_alone,
);

async fn many_that_open_a_new_journal_at_once_all_succeed(store: &Store) {
    try_join_all((0..8).map(|_| Journal::open(&store.location))).await.unwrap();
    assert_eq!(store.execute("UPDATE aist_journal SET version = version").await, 1);
}

async fn a_newer_schema_is_refused_and_left_alone(store: &Store) {
    store
        .execute("CREATE TABLE aist_journal (version BIGINT); INSERT INTO aist_journal VALUES (99)")
        .await;
    let before = fs::read(&store.location).ok();
    assert_mentions(Journal::open(&store.location).await.unwrap_err(), &["version 99", "upgrade"]);
    assert_eq!(fs::read(&store.location).ok(), before);
    assert_eq!(store.execute("DELETE FROM aist_journal WHERE version = 99").await, 1);
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_it_lives_beside_the_applications_tables() {
    let store = Store::postgres().await;
    store.execute("CREATE TABLE _sqlx_migrations (version BIGINT); INSERT INTO _sqlx_migrations VALUES (7)").await;
    assert!(store.open().await.deferred_calls().await.unwrap().is_empty());
    assert_eq!(store.execute("DELETE FROM _sqlx_migrations").await, 1);
}

#[tokio::test]
async fn a_path_and_a_url_name_the_same_private_file_which_holds_no_token() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("мои runs 100%.db");
    let (service, _) = fake(one_call()).await;
    let client = on(&service, Journal::open(&path).await.unwrap()).build().unwrap();
    client.run_task(request(), keyed(&work_tool().0)).await.unwrap();

    let by_url = Journal::open(format!(" sqlite://{}\n", path.display())).await.unwrap();
    assert_eq!(by_url.find_runs("k").await.unwrap().len(), 1);
    for file in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
        assert!(
            !String::from_utf8_lossy(&fs::read(file.path()).unwrap()).contains(&service.token())
        );
    }
}

#[tokio::test]
async fn a_token_that_the_service_echoes_is_not_stored_with_the_error() {
    let store = Store::sqlite();
    let server = mock_server().await;
    let echo = json!({ "message": format!("bad header: Bearer {TOKEN}") });
    Mock::given(method("GET")).respond_with(json_reply(400, &echo)).mount(&server).await;
    Mock::given(method("POST"))
        .respond_with(json_reply(200, &task("pending")))
        .mount(&server)
        .await;
    let client = builder(server.uri(), TOKEN).journal(store.open().await).build().unwrap();
    client.run_task(request(), options().key("k")).await.unwrap_err();

    let stored = store.open().await.find_runs("k").await.unwrap().remove(0).error.unwrap();
    assert!(stored.contains("bad header") && !stored.contains(TOKEN), "{stored}");
}

#[tokio::test]
async fn what_is_no_journal_is_named_and_no_password_is_shown() {
    let foreign = Store::sqlite();
    let (_socket, url) = closed_port();
    foreign.execute("CREATE TABLE orders (id INTEGER)").await;
    let inside = |name| foreign.folder.path().join(name).display().to_string();
    fs::write(inside("notes.txt"), "Dear diary, ".repeat(50)).unwrap();
    let host = url.trim_start_matches("http://");
    for (location, cause) in [
        (inside("notes.txt"), "notes.txt`: file is not a database"),
        (foreign.location.clone(), "not a journal"),
        (inside(""), "a folder"),
        (inside("notes.txt/runs.db"), "cannot be created"),
        (String::new(), "must be a path"),
        ("sqlite::memory:".into(), "name a file"),
        (format!("sqlite://{}?vfs=memdb", inside("x")), "name a file"),
        (format!("sqlite://{}?mode=%6Demory", inside("x")), "name a file"),
        (format!("mysql://me:hunter2@{host}/db"), "must be a path"),
        ("host=db password=hunter2".into(), "must be a path"),
        (format!("postgres://me:hunter2@{host}/db"), "refused"),
        (format!("postgres://me:hunter2#@{host}/db"), "%23"),
    ] {
        let error = Journal::open(&location).await.unwrap_err();
        assert_kind!(error, Journal { .. });
        assert_mentions(&error, &[cause]);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn a_missing_folder_is_made_private_to_its_user() {
    let folder = tempfile::tempdir().unwrap();
    let _journal = Journal::open(folder.path().join("state/shop/runs.db")).await.unwrap();
    #[cfg(unix)]
    for made in ["state", "state/shop"].map(|name| fs::metadata(folder.path().join(name)).unwrap())
    {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&made) & 0o777, 0o700);
    }
}

#[tokio::test]
async fn a_urls_scheme_may_be_in_capitals() {
    let store = Store::sqlite();
    let _journal = Journal::open(format!("SQLITE://{}", store.location)).await.unwrap();
    assert!(fs::exists(&store.location).unwrap());
}

#[tokio::test]
async fn a_url_may_be_in_quotes() {
    let store = Store::sqlite();
    let _journal = Journal::open(format!("\"sqlite://{}\"", store.location)).await.unwrap();
    assert!(fs::exists(&store.location).unwrap());
}
