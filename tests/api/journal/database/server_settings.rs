//! The journal on a server that does not sync its commits, and on one that asks for client certificates.

use std::path::Path;
use std::process::Command;

use aist_client::journal::Journal;

use crate::journal::server::Server;
use crate::journal::store::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a server with .ci/postgres"]
async fn a_crash_of_postgres_with_synchronous_commit_off_repeats_no_handler() {
    let server = Server::start("start", &[]);
    let store = server.store();
    drop(store.open().await);
    store.execute("ALTER SYSTEM SET synchronous_commit = off").await;
    server.restart();
    let (_service, client) = store.start(one_call()).await;
    let (tool, runs) = work_tool();
    // With this process stopped, a commit that does not sync itself is sure to be lost.
    let writer = "SELECT CAST(pid AS TEXT) FROM pg_stat_activity WHERE backend_type = 'walwriter'";
    let stop = format!("kill -STOP {}", store.texts(writer).await[0]);
    assert!(Command::new("sh").args(["-c", &stop]).status().unwrap().success());
    client.run_task(request(), keyed(&tool)).await.unwrap();
    server.restart();
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(runs.entries().len(), 1);
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_stronger_synchronous_commit_is_kept() {
    let store = Store::postgres().await;
    let alter =
        format!("ALTER DATABASE {} SET synchronous_commit = remote_apply", store.database_name());
    store.execute(&alter).await;
    store.close_connections().await;
    let (_service, client) = store.start(one_call()).await;
    let record = "ALTER TABLE aist_journal_calls ADD COLUMN setting TEXT DEFAULT current_setting('synchronous_commit')";
    store.execute(record).await;
    client.run_task(request(), keyed(&work_tool().0)).await.unwrap();
    assert_eq!(store.texts("SELECT setting FROM aist_journal_calls").await, ["remote_apply"]);
}

/// Writes `client.crt` and `client.key`, signed by the server's root.
fn issue_certificate(server: &Server, folder: &Path, name: &str) {
    let mut openssl = Command::new("openssl");
    openssl
        .current_dir(folder)
        .args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", &format!("/CN={name}")])
        .args(["-keyout", "client.key", "-out", "client.crt", "-CA"])
        .arg(server.folder.join("data/root.crt"))
        .arg("-CAkey")
        .arg(server.folder.join("data/root.key"));
    assert!(openssl.output().unwrap().status.success());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "starts a server with .ci/postgres"]
async fn each_new_connection_to_postgres_reads_the_client_certificate() {
    let server = Server::start("start", &[]);
    let store = server.store();
    store.execute("ALTER SYSTEM SET ssl_ca_file = 'root.crt'").await;
    server.restart();
    let folder = store.folder.path();
    issue_certificate(&server, folder, "first");
    let files = format!("&sslcert={0}/client.crt&sslkey={0}/client.key", folder.display());
    let journal = Journal::open(server.url.clone() + &files).await.unwrap();
    let names = "SELECT DISTINCT client_dn FROM pg_stat_ssl WHERE client_dn IS NOT NULL";
    assert_eq!(store.texts(names).await, ["/CN=first"]);

    issue_certificate(&server, folder, "renewed");
    store.close_connections().await;
    journal.find_runs("k").await.unwrap();
    assert_eq!(store.texts(names).await, ["/CN=renewed"]);
}
