//! A slow link or a full server makes runs slower, and fails none.

use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::{RunOptions, Tool};
use futures_util::future::join_all;
use reqwest::Url;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::journal::store::*;
use crate::support::socket::listen;
use crate::support::*;

/// Copies at 10 Mbit/s.
async fn trickle(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut buffer = vec![0; 62_500];
    loop {
        let size = from.read(&mut buffer).await?;
        if size == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        tokio::time::sleep(Duration::from_nanos(800 * size as u64)).await;
        to.write_all(&buffer[..size]).await?;
    }
}

async fn over_a_slow_link(store: &Store) -> Journal {
    let mut url = Url::parse(&store.location).unwrap();
    let address = url.socket_addrs(|| Some(5432)).unwrap()[0];
    let port = listen(move |client| async move {
        let server = TcpStream::connect(address).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.into_split();
        let (from_server, to_server) = server.into_split();
        tokio::try_join!(trickle(from_client, to_server), trickle(from_server, to_client)).map(drop)
    });
    url.set_port(Some(port.await)).unwrap();
    Journal::open(url.as_str()).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_a_result_of_4_mb_is_stored_and_read_over_a_slow_link() {
    let store = Store::postgres().await;
    let journal = over_a_slow_link(&store).await;
    let (_service, client) =
        fake_with(one_call(), |builder| builder.journal(journal.clone())).await;
    let tool = Tool::typed("work", "", |(): ()| async { "x".repeat(4_000_000) });
    client.run_task(request(), keyed(&tool)).await.unwrap();
    assert_eq!(journal.find_runs("k").await.unwrap()[0].calls.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn on_postgres_runs_go_on_with_the_one_connection_that_a_full_server_leaves() {
    let store = Store::postgres().await;
    let role = store.database_name();
    store
        .execute(&format!("CREATE ROLE {role} LOGIN; GRANT CREATE ON SCHEMA public TO {role}"))
        .await;
    let mut url = Url::parse(&store.location).unwrap();
    url.set_username(&role).unwrap();
    let journal = Journal::open(url.as_str()).await.unwrap();
    let (_service, client) =
        fake_with(one_call(), |builder| builder.journal(journal).max_active_tasks(5)).await;
    let (tool, runs) = work_tool();
    // From now on, a connection that the journal gives up goes to someone else.
    store.execute(&format!("ALTER ROLE {role} CONNECTION LIMIT 0")).await;

    let run = |key: u32| client.run_task(request(), RunOptions::key(keyed(&tool), key.to_string()));
    for outcome in join_all((0..20).map(run)).await {
        outcome.unwrap();
    }
    assert_eq!(runs.entries().len(), 20);

    // Nor does a wait for a lock cost the connection.
    let mut other = store.postgres_connection().await;
    sqlx::raw_sql("BEGIN; LOCK TABLE aist_journal_runs").execute(&mut other).await.unwrap();
    let release = async {
        tokio::time::sleep(60 * TICK).await;
        drop(other);
    };
    tokio::join!(run(20), release).0.unwrap();
}
