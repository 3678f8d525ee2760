//! Where the database is. A file is told from a server by the location's text.
//!
//! Almost any text is a valid file name. A server's address in another form would become a local
//! file, which no other replica shares, so whatever looks like one is refused.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

#[cfg(feature = "sqlite")]
use sqlx::ConnectOptions;
use tokio::time::timeout;

use super::connection::Connection;
use super::database_failure::{DatabaseFailure, unusable};
#[cfg(feature = "sqlite")]
use super::sqlite;
#[cfg(feature = "postgres")]
use super::{postgres, postgres_url};
use crate::error::Result;
use crate::text::unquoted;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// What opens a list such as `host=db dbname=app`.
const CONNECTION_KEYWORDS: [&str; 12] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "service",
    "sslmode",
    "server",
    "database",
    "user id",
    "data source",
];

pub(super) struct Address {
    options: Options,
    pub(super) connect_limit: Duration,
}

enum Options {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteConnectOptions),
    #[cfg(feature = "postgres")]
    Postgres(postgres_url::Server),
}

impl Address {
    /// No error repeats a location that is not a file's, since it may hold a password.
    pub(super) fn parse(location: &OsStr) -> Result<Self> {
        let text =
            location.to_str().ok_or_else(|| unusable("its path is not valid Unicode"))?.trim();
        // A path keeps its quotes, since a journal may have been made under that name.
        let text = if text.contains("://") { unquoted(text) } else { text };
        match feature_for(text)? {
            #[cfg(feature = "sqlite")]
            "sqlite" => Ok(Self {
                options: Options::Sqlite(sqlite::options(text)?),
                connect_limit: CONNECT_LIMIT,
            }),
            #[cfg(feature = "postgres")]
            "postgres" => {
                let server = postgres_url::parse(text)?;
                let connect_limit = server.connect_limit.unwrap_or(CONNECT_LIMIT);
                Ok(Self { options: Options::Postgres(server), connect_limit })
            }
            feature => {
                Err(unusable(format!("its location needs the feature `{feature}` of aist-client")))
            }
        }
    }

    /// The SQLite file, or `None` for Postgres.
    #[allow(clippy::unnecessary_wraps, reason = "a build without Postgres never returns `None`")]
    pub(super) fn file(&self) -> Option<&Path> {
        match &self.options {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => Some(options.get_filename()),
            #[cfg(feature = "postgres")]
            Options::Postgres(_) => None,
        }
    }

    pub(super) async fn connect(&self) -> Result<Connection, DatabaseFailure> {
        let connect = async {
            match &self.options {
                #[cfg(feature = "sqlite")]
                Options::Sqlite(options) => options.connect().await.map(Connection::Sqlite),
                #[cfg(feature = "postgres")]
                Options::Postgres(server) => server.connect().await.map(Connection::Postgres),
            }
        };
        self.within(self.connect_limit, connect).await
    }

    /// Awaits `work` for at most `limit`, and explains its failure.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, DatabaseFailure> {
        let outcome = timeout(limit, work).await.map_err(|_| DatabaseFailure::silent())?;
        outcome.map_err(|error| match &self.options {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => sqlite::failure(options, error),
            #[cfg(feature = "postgres")]
            Options::Postgres(_) => postgres::failure(error),
        })
    }
}

/// The feature that has the location's kind of database.
fn feature_for(location: &str) -> Result<&'static str> {
    let location = location.to_lowercase();
    let scheme = location.split_once(':').map(|(scheme, _)| scheme);
    let first_keyword =
        location.split_once('=').map(|(keyword, _)| keyword.trim_matches([' ', '"', '\'']));
    // As in `db:5432/app` or `me:secret@db/app`, but not in `C:\runs.db`.
    let is_host = location
        .split(['/', '\\'])
        .next()
        .and_then(|start| start.split_once(':'))
        .is_some_and(|(_, rest)| rest.contains('@') || rest.parse::<u16>().is_ok());
    match scheme {
        Some("postgres" | "postgresql") => Ok("postgres"),
        Some("sqlite") => Ok("sqlite"),
        _ if location.starts_with('$') => {
            Err(unusable("its location is a variable, which nothing has expanded"))
        }
        _ if location.is_empty()
            || scheme == Some("file")
            || is_host
            || location.contains("://")
            || location.contains("password=")
            || first_keyword.is_some_and(|keyword| CONNECTION_KEYWORDS.contains(&keyword)) =>
        {
            Err(unusable(
                "its location must be a path such as `./runs.db`, a URL such as `sqlite://runs.db`, or one such as `postgres://user@host:5432/database`",
            ))
        }
        _ => Ok("sqlite"),
    }
}
