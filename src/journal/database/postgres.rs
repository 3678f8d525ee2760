//! Postgres's dialect, and its connections.
//!
//! Nothing outlasts a transaction, neither a lock, a setting nor a prepared statement, so a pooler
//! may give each transaction another connection.

use std::time::Duration;

use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};
use tokio::time::timeout;

use super::errors::{failed, silent, unusable};
use super::{Access, Transaction};
use crate::error::Result;
use crate::journal::schema;

const MAX_CONNECTIONS: u32 = 4;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// A process that freezes inside a transaction loses it, so that its locks hold up nobody for long.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL lock_timeout = '10s'";

pub(super) const KEEPS_STATEMENTS: bool = false;
pub(super) const LOCK: Option<&str> =
    Some("SELECT pg_advisory_xact_lock(hashtext('aist_journal'), hashtext($1))");
pub(super) const FIND_JOURNAL: &str = "SELECT 'found' AS name FROM pg_tables WHERE tablename = 'aist_journal' AND schemaname = current_schema()";

pub(super) fn translate(text: &str) -> String {
    text.replace("NOW_MS", "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)")
        .replace("ITEMS($1)", "json_array_elements_text($1::json)")
        .replace("ITEMS($2)", "json_array_elements_text($2::json)")
}

#[derive(Clone)]
pub(in crate::journal) struct Pool(PgPool);

impl Pool {
    pub(super) async fn begin(&self, _: Access) -> sqlx::Result<Transaction> {
        self.0.begin_with(BEGIN).await.map(Transaction::Postgres)
    }

    pub(super) async fn close(&self) {
        self.0.close().await;
    }
}

pub(super) async fn open(location: &str) -> Result<super::Pool> {
    // Such a password ends the URL's host part early, and an error would show pieces of it.
    let url = Url::parse(location).ok().filter(|url| {
        !url.path().contains('@')
            && url.fragment().is_none()
            && (url.path().len() > 1 || !url.query().unwrap_or_default().contains('@'))
    });
    let url = url.ok_or_else(|| {
        unusable("its URL is not valid; write `/`, `?` and `#` in a password as %2F, %3F and %23")
    })?;
    // Poolers refuse `extra_float_digits`, and no float is stored.
    let options = PgConnectOptions::from_url(&url)
        .map_err(failed)?
        .extra_float_digits(None)
        .disable_statement_logging();

    // The pool would retry a refused connection, and then report only that it timed out.
    let probe = timeout(CONNECT_LIMIT, options.connect()).await.map_err(silent)?.map_err(failed)?;
    let _ = probe.close().await;

    let connections =
        PgPoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(CONNECT_LIMIT / 2);
    let pool = super::Pool::Postgres(Pool(connections.connect_lazy_with(options)));
    pool.transact(Access::Write, CONNECT_LIMIT, &(), |transaction, ()| {
        Box::pin(schema::migrate(transaction))
    })
    .await?;
    Ok(pool)
}
