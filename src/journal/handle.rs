//! `Journal`: an open database, and the settings of one account in it.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::database::{Database, LaneName, Transaction};
use super::heartbeat::Heartbeat;
use super::schema;
use crate::error::Result;

/// Shorter than this, a pause of the scheduler would look like a death.
const MIN_TAKEOVER: Duration = Duration::from_millis(100);

/// A durable record of runs, in a file or a database that several processes can share.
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
    pub(super) patience: Duration,
}

impl Journal {
    /// Opens the journal at a path, a `sqlite://` URL or a `postgres://` URL. It is created, or
    /// migrated from an earlier version, as needed. A new file is private to its user.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Journal`](crate::ErrorKind::Journal), naming the cause: for example a file that
    /// is something else, a schema from a newer version, or a URL whose feature is off.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        let database = Arc::new(Database::open(location.as_ref()).await?);
        schema::migrate(&database).await?;
        Ok(Self {
            heartbeat: Heartbeat::start(&database),
            database,
            account: "default".into(),
            takeover_after: Duration::from_secs(30),
            abandon_after: Duration::from_secs(15 * 60),
            patience: Duration::from_secs(10),
        })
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

    pub(crate) fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Starts a transaction in which `$account` is this account.
    ///
    /// Every write but an owner's locks the account, so that what it counts or finds stays true
    /// until its commit (invariants 1 and 5).
    pub(super) fn transaction(&self, lane: LaneName) -> Transaction<'_> {
        let transaction =
            Transaction::new(&self.database, lane, self.patience).with("account", &*self.account);
        match lane {
            LaneName::Requests | LaneName::Bulk => transaction.lock(&*self.account),
            _ => transaction,
        }
    }

    pub(super) fn read(&self) -> Transaction<'_> {
        self.transaction(LaneName::Reads)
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
