//! SQLite's dialect, and the journal's file.

use std::fs::OpenOptions;
use std::io::ErrorKind::AlreadyExists;
use std::path::{self, Path};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, SqlitePool};

use super::errors::{failed, unusable};
use super::{Access, Transaction, retrying, sql};
use crate::error::{ErrorKind, Result};
use crate::journal::schema;

/// How long one attempt waits for another process's write.
const LOCK_WAIT: Duration = Duration::from_secs(5);
const OPEN_PATIENCE: Duration = Duration::from_secs(10);

pub(super) const KEEPS_STATEMENTS: bool = true;
/// A transaction that writes has locked the whole file.
pub(super) const LOCK: Option<&str> = None;
pub(super) const FIND_JOURNAL: &str = "SELECT name FROM sqlite_master WHERE name = 'aist_journal'";

pub(super) fn translate(text: &str) -> String {
    text.replace("NOW_MS", "CAST(unixepoch('subsec') * 1000 AS INTEGER)")
        .replace("ITEMS(", "json_each(")
}

#[derive(Clone)]
pub(in crate::journal) struct Pool {
    /// One connection, so that this process's writes take turns in order.
    writer: SqlitePool,
    readers: SqlitePool,
}

impl Pool {
    pub(super) async fn begin(&self, access: Access) -> sqlx::Result<Transaction> {
        match access {
            Access::Read => self.readers.begin().await,
            // A transaction that took its lock only at its first write could fail without waiting.
            Access::Write => self.writer.begin_with("BEGIN IMMEDIATE").await,
        }
        .map(Transaction::Sqlite)
    }

    pub(super) async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

pub(super) async fn open(location: &str) -> Result<super::Pool> {
    if location.contains(":memory:") || location.contains("mode=memory") {
        return Err(unusable("one in memory would not outlive a crash; name a file"));
    }
    let options = if location.starts_with("sqlite:") {
        location.parse().map_err(failed)?
    } else {
        SqliteConnectOptions::new().filename(location)
    };
    let path = path::absolute(options.get_filename())
        .map_err(|error| unusable("its path is empty").caused_by(error))?;
    let options = options
        .filename(&path)
        .busy_timeout(LOCK_WAIT)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "ON")
        .disable_statement_logging();
    connect(&path, options).await.map_err(|error| match error.kind() {
        ErrorKind::Journal { problem } => {
            let problem = format!("`{}`: {problem}", path.display());
            error.with_kind(ErrorKind::Journal { problem })
        }
        _ => error,
    })
}

async fn connect(path: &Path, options: SqliteConnectOptions) -> Result<super::Pool> {
    create_private(path)?;
    let connections = |count| {
        SqlitePoolOptions::new()
            .max_connections(count)
            .acquire_timeout(2 * LOCK_WAIT)
            .test_before_acquire(false)
            .connect_lazy_with(options.clone())
    };
    let writer = connections(1);
    let pool = super::Pool::Sqlite(Pool { writer: writer.clone(), readers: connections(2) });

    // Nothing is changed before the file is known to be a journal that this version can use.
    pool.transact(Access::Read, OPEN_PATIENCE, &(), |transaction, ()| {
        Box::pin(check_contents(transaction))
    })
    .await?;
    let use_log = || async {
        sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&writer).await.map_err(failed)
    };
    retrying(OPEN_PATIENCE, use_log).await?;
    pool.transact(Access::Write, OPEN_PATIENCE, &(), |transaction, ()| {
        Box::pin(schema::migrate(transaction))
    })
    .await?;
    Ok(pool)
}

async fn check_contents(transaction: &mut Transaction) -> Result<()> {
    let any_table: Option<Value> =
        transaction.first(&sql!("SELECT name FROM sqlite_master LIMIT 1")).await?;
    if schema::version(transaction).await? == 0 && any_table.is_some() {
        return Err(unusable("it is another program's database, not a journal; name a new file"));
    }
    Ok(())
}

/// SQLite gives its side files the permissions of this one.
fn create_private(path: &Path) -> Result<()> {
    // Closing a file drops all of the process's locks on it, so no other thread may have one yet.
    static CREATING: Mutex<()> = Mutex::new(());
    let _turn = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        _ if path.is_dir() => Err(unusable("it is a folder; name a file")),
        Err(error) if error.kind() != AlreadyExists => {
            Err(unusable(format!("the file cannot be created: {error}")).caused_by(error))
        }
        _ => Ok(()),
    }
}
