//! A connection to either database. It is made when it is needed, and dropped after any failure.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sqlx::Connection as _;
use tokio::time::{Instant, timeout};

use super::failure::{DatabaseFailure, FailureKind, unusable};
use super::location::{StoreKind, store_kind};
use super::row::Row;
#[cfg(feature = "sqlite")]
use super::sqlite;
use super::statements::{Access, Statements};
#[cfg(feature = "postgres")]
use super::{postgres, postgres_url};
use crate::error::Result;
use crate::recovery::locked;

/// A firewall may have forgotten a connection that was idle for longer.
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// Where the database is. Its connections share it.
pub(super) struct Address {
    options: Options,
    connect_limit: Duration,
    /// When a connection last went silent. Those that are older have likely gone the same way.
    last_silence: Mutex<Option<Instant>>,
}

enum Options {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteConnectOptions),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgConnectOptions),
}

enum Session {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
}

pub(super) struct Connection {
    address: Arc<Address>,
    /// With the time of its last answer.
    session: Option<(Session, Instant)>,
}

impl Address {
    /// No error repeats a location that is not a file's, since it may hold a password.
    pub(super) fn parse(location: &OsStr) -> Result<Self> {
        let text =
            location.to_str().ok_or_else(|| unusable("its path is not valid Unicode"))?.trim();
        let (options, connect_limit) = match store_kind(text)? {
            #[cfg(feature = "sqlite")]
            StoreKind::Sqlite => (Options::Sqlite(sqlite::options(text)?), CONNECT_LIMIT),
            #[cfg(feature = "postgres")]
            StoreKind::Postgres => {
                let (options, limit) = postgres_url::parse(text)?;
                (Options::Postgres(options), limit.unwrap_or(CONNECT_LIMIT))
            }
            #[cfg(not(feature = "sqlite"))]
            StoreKind::Sqlite => {
                return Err(unusable("its location needs the feature `sqlite` of aist-client"));
            }
            #[cfg(not(feature = "postgres"))]
            StoreKind::Postgres => {
                return Err(unusable("its location needs the feature `postgres` of aist-client"));
            }
        };
        Ok(Self { options, connect_limit, last_silence: Mutex::default() })
    }

    /// The SQLite file, or `None` for Postgres.
    #[allow(clippy::unnecessary_wraps, reason = "a build without Postgres never gives `None`")]
    pub(super) fn file(&self) -> Option<&std::path::Path> {
        match &self.options {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => Some(options.get_filename()),
            #[cfg(feature = "postgres")]
            Options::Postgres(_) => None,
        }
    }

    async fn connect(&self) -> sqlx::Result<Session> {
        match &self.options {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => {
                sqlx::ConnectOptions::connect(options).await.map(Session::Sqlite)
            }
            #[cfg(feature = "postgres")]
            Options::Postgres(options) => postgres::connect(options).await.map(Session::Postgres),
        }
    }

    /// Awaits `work` for at most `limit`, and explains its failure.
    async fn within<T>(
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

impl Connection {
    pub(super) fn new(address: &Arc<Address>) -> Self {
        Self { address: Arc::clone(address), session: None }
    }

    /// Commits `batch` within `limit`, and gives the rows of each of its statements.
    pub(super) async fn run(
        &mut self,
        access: Access,
        batch: &[&Statements],
        limit: Duration,
    ) -> Result<Vec<Vec<Row>>, DatabaseFailure> {
        tracing::trace!(
            target: "aist_client::journal::database",
            writes = access != Access::Read,
            "journal transaction"
        );
        let mut session = self.take_session().await?;
        let work = async {
            match &mut session {
                #[cfg(feature = "sqlite")]
                Session::Sqlite(connection) => sqlite::run(connection, access, batch).await,
                #[cfg(feature = "postgres")]
                Session::Postgres(connection) => postgres::run(connection, access, batch).await,
            }
        };
        let outcome = self.address.within(limit, work).await;
        match &outcome {
            Ok(_) => self.session = Some((session, Instant::now())),
            Err(failure) if failure.kind == FailureKind::Silent => {
                *locked(&self.address.last_silence) = Some(Instant::now());
            }
            Err(_) => {}
        }
        outcome
    }

    /// Makes sure that the database can be reached.
    pub(super) async fn open(&mut self) -> Result<(), DatabaseFailure> {
        self.session = Some((self.take_session().await?, Instant::now()));
        Ok(())
    }

    pub(super) async fn close(&mut self) {
        let closing = async {
            match self.session.take() {
                #[cfg(feature = "sqlite")]
                Some((Session::Sqlite(connection), _)) => connection.close().await,
                #[cfg(feature = "postgres")]
                Some((Session::Postgres(connection), _)) => connection.close().await,
                None => Ok(()),
            }
        };
        let _ = timeout(CONNECT_LIMIT, closing).await;
    }

    async fn take_session(&mut self) -> Result<Session, DatabaseFailure> {
        let last_silence = *locked(&self.address.last_silence);
        let is_usable = |(_, answered): &(Session, Instant)| {
            answered.elapsed() < MAX_IDLE_TIME && Some(*answered) > last_silence
        };
        match self.session.take().filter(is_usable) {
            Some((session, _)) => Ok(session),
            None => self.address.within(self.address.connect_limit, self.address.connect()).await,
        }
    }
}
