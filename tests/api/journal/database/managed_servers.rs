//! Postgres with publications, search paths, restricted roles, and connections that go bad.

use std::sync::Arc;

use aist_client::journal::Journal;
use aist_client::testing::Route;
use reqwest::Url;

use crate::journal::sabotage::{Link, Relay};
use crate::journal::store::*;
use crate::support::*;

const V1: &str = include_str!("../../../fixtures/journal-v1.sql");

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_publication_of_all_tables_works_with_a_new_and_an_old_journal() {
    for existing in ["", V1] {
        let store = Store::postgres().await;
        store.execute(&format!("{existing}; CREATE PUBLICATION everything FOR ALL TABLES")).await;
        let (_service, client) = store.start(one_call()).await;
        store.execute("UPDATE aist_journal_runs SET task_uuid = 'old-' || id, state = 'finished', ended_at = 1").await;
        client.run_task(request(), keyed(&work_tool().0)).await.unwrap();
        assert!(store.open().await.prune(std::time::Duration::ZERO).await.unwrap() > 0);
    }
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_schema_that_appears_earlier_in_the_path_gets_no_second_journal() {
    let store = Store::postgres().await;
    // The default path is the user's own schema, and then `public`.
    store.execute(&format!("{V1}; CREATE SCHEMA postgres")).await;
    let (service, client) = store.start(one_call()).await;
    client.run_task(request(), keyed(&work_tool().0).key("finished")).await.unwrap();
    assert_eq!(service.request_count(Route::CreateTask), 0);
    assert!(
        store
            .texts("SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = 'postgres'")
            .await
            .is_empty()
    );
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_role_is_told_what_it_lacks_and_works_with_the_manuals_grants() {
    let store = Store::postgres().await;
    let (service, _) = fake(one_call()).await;
    let role = store.database_name();
    let mut url = Url::parse(&store.location).unwrap();
    url.set_username(&role).unwrap();
    store
        .execute(&format!("CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC"))
        .await;
    assert_mentions(Journal::open(url.as_str()).await.unwrap_err(), &["CREATE", "grant"]);

    drop(store.open().await);
    let manual = include_str!("../../../../docs/replicas.md");
    let grants = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    store.execute(&grants.replace("worker", &role)).await;
    let client = on(&service, Journal::open(url.as_str()).await.unwrap())
        .max_active_tasks(1)
        .build()
        .unwrap();
    client.run_task(request(), keyed(&work_tool().0)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_latin1_and_nul_are_named() {
    let store = Store::postgres().await;
    assert_mentions(store.open().await.find_runs("a\0b").await.unwrap_err(), &["NUL"]);

    let name = store.database_name();
    store
        .execute(&format!(
            "CREATE DATABASE {name}_latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
        ))
        .await;
    let latin =
        Store { location: store.location.replace(&name, &format!("{name}_latin")), ..store };
    assert_mentions(Journal::open(&latin.location).await.unwrap_err(), &["LATIN1", "UTF8"]);
    latin.execute(V1).await;
    assert_mentions(
        latin.open().await.find_runs("ключ").await.unwrap_err(),
        &["LATIN1", "with the encoding UTF8"],
    );
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_connections_that_go_silent_are_replaced() {
    let store = Store::postgres().await;
    let (service, _) = fake(one_call()).await;
    let relay = Relay::start(&store.location, &Arc::default()).await;
    let client = on(&service, Journal::open(&relay.location).await.unwrap()).build().unwrap();
    let (tool, runs) = work_tool();
    client.run_task(request(), keyed(&tool)).await.unwrap();
    relay.set(Link::Silent);
    tokio::time::sleep(10 * TICK).await;
    relay.set(Link::Up);
    soon(client.run_task(request(), keyed(&tool).key("next"))).await.unwrap();
    assert_eq!(runs.entries().len(), 2);
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_connections_that_are_read_only_are_replaced() {
    let store = Store::postgres().await;
    let (tool, runs) = work_tool();
    let (_service, client) = store.start(one_call()).await;
    // A session keeps the setting that it began with, so only a new connection can write again.
    let alter = format!(
        "BEGIN READ WRITE; ALTER DATABASE {} SET default_transaction_read_only",
        store.database_name()
    );
    store.execute(&format!("{alter} = on; COMMIT")).await;
    store.close_connections().await;
    let run = spawn_run(&client, keyed(&tool));
    tokio::time::sleep(100 * TICK).await;
    assert!(runs.entries().is_empty());
    store.execute(&format!("{alter} = off; COMMIT")).await;
    soon(run).await.unwrap().unwrap();
    assert_eq!(runs.entries().len(), 1);
}
