//! A connection to either database. It is made when it is needed, and dropped after any failure.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sqlx::{ConnectOptions, Connection as _};
use tokio::time::{Instant, timeout};

use super::failure::{DatabaseFailure, FailureKind, unusable};
#[cfg(feature = "postgres")]
use super::postgres;
use super::row::Row;
#[cfg(feature = "sqlite")]
use super::sqlite;
use super::statements::{Access, Statements};
use crate::error::Result;

/// A firewall may have forgotten a connection that was idle for longer.
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// Where the database is. Its connections share it.
pub(super) struct Address {
    options: Options,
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
        let feature = match text.split_once(':').map(|(scheme, _)| scheme.to_lowercase()).as_deref()
        {
            Some("postgres" | "postgresql") => "postgres",
            Some("sqlite") => "sqlite",
            _ if text.is_empty() || text.contains("://") || text.contains("password=") => {
                return Err(unusable(
                    "its location must be a path, a `sqlite://` URL or a `postgres://` URL",
                ));
            }
            _ => "sqlite",
        };
        let options = match feature {
            #[cfg(feature = "sqlite")]
            "sqlite" => Options::Sqlite(sqlite::options(text)?),
            #[cfg(feature = "postgres")]
            "postgres" => Options::Postgres(postgres::options(text)?),
            _ => {
                let problem = format!("its location needs the feature `{feature}` of aist-client");
                return Err(unusable(problem));
            }
        };
        Ok(Self { options, last_silence: Mutex::default() })
    }

    /// The SQLite file, or `None` for Postgres.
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
            Options::Sqlite(options) => options.connect().await.map(Session::Sqlite),
            #[cfg(feature = "postgres")]
            Options::Postgres(options) => options.connect().await.map(Session::Postgres),
        }
    }

    /// Gives `work` until `limit`, and names its failure.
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

    fn last_silence(&self) -> std::sync::MutexGuard<'_, Option<Instant>> {
        self.last_silence.lock().unwrap_or_else(PoisonError::into_inner)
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
                *self.address.last_silence() = Some(Instant::now());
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
        let last_silence = *self.address.last_silence();
        let is_sound = |(_, answered): &(Session, Instant)| {
            answered.elapsed() < MAX_IDLE_TIME && Some(*answered) > last_silence
        };
        match self.session.take().filter(is_sound) {
            Some((session, _)) => Ok(session),
            None => self.address.within(CONNECT_LIMIT, self.address.connect()).await,
        }
    }
}
