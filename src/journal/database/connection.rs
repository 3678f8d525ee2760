//! A connection to either database, and the statements of a transaction on it.
//!
//! On Postgres nothing outlasts a transaction, neither a lock, a setting nor a prepared statement. So a
//! pooler may give each transaction another connection.

use std::sync::Arc;
use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection as _};

use super::row::{FromRow, Row};
use super::sql::{Sql, Value, sql};

/// How long Postgres waits for the next statement of a transaction, as the two scripts below set it.
pub(super) const USUAL_IDLE_LIMIT: Duration = Duration::from_secs(2);

/// - Under `READ COMMITTED`, a statement sees what was committed while the one before it waited for a lock.
/// - A wait for a lock is short and is tried again, so that it keeps no connection from other runs.
/// - A process that freezes loses its locks after two seconds.
/// - A commit that is not synced could be lost in a crash, and its handler would then run again.
const POSTGRES_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '200ms'; SET LOCAL idle_in_transaction_session_timeout = '2s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";
const POSTGRES_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL lock_timeout = '200ms'; SET LOCAL idle_in_transaction_session_timeout = '2s'";

pub(super) enum Connection {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
}

/// An open transaction, in which `{account}` stands for `account`.
pub(in crate::journal) struct Transaction {
    pub(super) connection: Connection,
    pub(super) account: Arc<str>,
    pub(super) is_postgres: bool,
}

/// Evaluates `$body` with the connection of whichever database it is.
macro_rules! on_either {
    ($either:expr, |$connection:ident| $body:expr) => {
        match $either {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite($connection) => $body,
            #[cfg(feature = "postgres")]
            Connection::Postgres($connection) => $body,
        }
    };
}

/// Makes sqlx's query of `$sql`, with its values bound.
macro_rules! query {
    ($transaction:expr, $sql:expr) => {{
        let (text, values) = $sql.render($transaction.is_postgres, &$transaction.account);
        // Sqlx names a statement that it keeps by a counter, and behind a pooler those names collide.
        let query = sqlx::query(AssertSqlSafe(text)).persistent(!$transaction.is_postgres);
        values.into_iter().fold(query, |query, value| match value {
            Value::Text(text) => query.bind(text.as_deref()),
            Value::Integer(number) => query.bind(number),
        })
    }};
}

impl Connection {
    pub(super) async fn ping(&mut self) -> sqlx::Result<()> {
        on_either!(self, |connection| connection.ping().await)
    }

    pub(super) async fn close(self) -> sqlx::Result<()> {
        on_either!(self, |connection| connection.close().await)
    }
}

impl Transaction {
    pub(super) async fn begin(&mut self, writes: bool, idle_limit: Duration) -> sqlx::Result<()> {
        let begin = match (self.is_postgres, writes) {
            (true, true) => POSTGRES_WRITE,
            (true, false) => POSTGRES_READ,
            // A transaction that took its lock only at its first write could fail without waiting.
            (false, true) => "BEGIN IMMEDIATE",
            (false, false) => "BEGIN",
        };
        self.script(begin).await?;
        if self.is_postgres && idle_limit != USUAL_IDLE_LIMIT {
            let set = sql!(
                "SELECT set_config('idle_in_transaction_session_timeout', CAST({idle_limit} AS TEXT), true)",
                idle_limit
            );
            self.execute(&set).await?;
        }
        Ok(())
    }

    /// Returns how many rows the statement changed.
    pub(in crate::journal) async fn execute(&mut self, statement: &Sql) -> sqlx::Result<u64> {
        on_either!(&mut self.connection, |connection| {
            Ok(query!(self, statement).execute(connection).await?.rows_affected())
        })
    }

    pub(in crate::journal) async fn fetch<R: FromRow>(
        &mut self,
        sql: &Sql,
    ) -> sqlx::Result<Vec<R>> {
        let rows = match &mut self.connection {
            #[cfg(feature = "sqlite")]
            Connection::Sqlite(link) => query!(self, sql).map(Row::Sqlite).fetch_all(link).await?,
            #[cfg(feature = "postgres")]
            Connection::Postgres(link) => {
                query!(self, sql).map(Row::Postgres).fetch_all(link).await?
            }
        };
        rows.iter().map(|row| R::decode(row, "")).collect()
    }

    /// Selects the columns of `R`. `from` is the rest of the query.
    pub(in crate::journal) async fn select<R: FromRow>(
        &mut self,
        from: &Sql,
    ) -> sqlx::Result<Vec<R>> {
        self.fetch(&sql!("SELECT {columns} {from}", columns = R::columns(""), from)).await
    }

    /// Returns the rows that `sql` has changed.
    pub(in crate::journal) async fn change<R: FromRow>(
        &mut self,
        sql: &Sql,
    ) -> sqlx::Result<Vec<R>> {
        self.fetch(&sql!("{sql} RETURNING {columns}", sql, columns = R::columns(""))).await
    }

    /// Keeps out any other transaction that locks `name`. On SQLite, a write has locked the whole file.
    pub(in crate::journal) async fn lock(&mut self, name: &str) -> sqlx::Result<()> {
        let lock =
            sql!("SELECT pg_advisory_xact_lock(hashtext('aist_journal'), hashtext({name}))", name);
        if self.is_postgres { self.execute(&lock).await.map(drop) } else { Ok(()) }
    }

    /// Runs statements of this crate's own, which have no values.
    pub(in crate::journal) async fn script(&mut self, text: &'static str) -> sqlx::Result<()> {
        // This is how the released migrations spell `{bytewise}`.
        let text = text.replace("$bytewise", if self.is_postgres { "COLLATE \"C\"" } else { "" });
        let script = sqlx::raw_sql(AssertSqlSafe(text));
        on_either!(&mut self.connection, |connection| script.execute(connection).await.map(drop))
    }
}
