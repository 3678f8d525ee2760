//! `Journal`: an open database, and the settings of one account in it.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::database::{Database, Job, Lane, migrate};
use super::heartbeat::Heartbeat;
use super::stored::Holder;
use crate::error::Result;

/// Shorter than this, a pause of the scheduler would look like a death.
const MIN_TAKEOVER: Duration = Duration::from_millis(100);

/// A durable record of runs, in a file or a database that several processes can share.
///
/// Needs the feature `sqlite` or `postgres`.
///
/// Cheap to clone. It does its I/O on a thread of its own, so a busy or blocked runtime does not
/// make its process look dead.
#[derive(Clone)]
#[must_use]
pub struct Journal {
    pub(super) database: Arc<Database>,
    pub(super) heartbeat: Arc<Heartbeat>,
    pub(super) account: Arc<str>,
    pub(super) takeover_after: Duration,
    pub(super) abandon_after: Duration,
    /// How long an operation is retried while the database is out of reach.
    pub(super) retry_timeout: Duration,
}

impl Journal {
    /// Opens the journal at a path, a `sqlite://` URL or a `postgres://` URL. It is created, or
    /// migrated from an earlier version, as needed. A new file is private to its user. Every commit is synced,
    /// even where Postgres has `synchronous_commit` off.
    ///
    /// # A Postgres URL
    ///
    /// It is read as libpq reads it, with these differences:
    ///
    /// - Several hosts, `sslrootcert=system`, `channel_binding=require`, `sslpassword` and unknown parameters are
    ///   refused by name. Keep-alive settings have no effect, and `~/.postgresql` is not read.
    /// - `sslmode=allow` means `prefer`. A handshake that fails is an error, and no plain connection follows it. So
    ///   the server's certificate must be of X.509 version 3, which is all that rustls reads.
    /// - The public roots are always trusted beside `sslrootcert`. So `verify-ca`, and `require` with a root
    ///   certificate, check the host's name too.
    ///
    /// With `hostaddr`, the connection is always over TCP. Each new connection reads the certificate files again. If
    /// another dependency turns on sqlx's `tls-native-tls`, that replaces rustls for the journal too.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Journal`](crate::ErrorKind::Journal), naming the cause: for example a file that
    /// is something else, a schema from a newer version, or a URL whose feature is off.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        let database = Arc::new(Database::open(location.as_ref()).await?);
        migrate(&database).await?;
        let journal = Self {
            heartbeat: Heartbeat::start(&database),
            database,
            account: "default".into(),
            takeover_after: Duration::from_secs(30),
            abandon_after: Duration::from_secs(15 * 60),
            retry_timeout: Duration::from_secs(10),
        };
        journal.index_old_deferred_calls().await?;
        Ok(journal)
    }

    /// Whose keys and slots these are. Give each account on the service its own name; they never
    /// see each other's runs. Default: `default`.
    pub fn account(mut self, name: impl Into<String>) -> Self {
        self.account = name.into().into();
        self
    }

    /// How long this process may be silent before another takes its runs over. Default: 30 s. Less
    /// than 100 ms counts as 100 ms.
    pub fn takeover_after(mut self, silence: Duration) -> Self {
        self.takeover_after = silence.max(MIN_TAKEOVER);
        self
    }

    /// How long a keyed or detached run may be without an owner before its task is canceled by
    /// whoever needs the slot. Default: 15 minutes.
    pub fn abandon_after(mut self, time: Duration) -> Self {
        self.abandon_after = time;
        self
    }

    pub(super) fn with_retry_timeout(self, retry_timeout: Duration) -> Self {
        Self { retry_timeout, ..self }
    }

    /// A job in which `{account}` is this account.
    pub(super) fn job(&self, lane: Lane) -> Job<'_> {
        Job::new(&self.database, lane, &self.account, self.retry_timeout)
    }

    /// Whether the row has an owner that is alive, even if the database has not heard from it in time.
    pub(super) fn has_live_owner(&self, row: &Holder) -> bool {
        row.live_owner().is_some() || self.heartbeat.revives(row.owner.as_deref())
    }
}

/// Leaves out the location, which may hold a password.
impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal")
            .field("account", &self.account)
            .field("takeover_after", &self.takeover_after)
            .field("abandon_after", &self.abandon_after)
            .finish_non_exhaustive()
    }
}
