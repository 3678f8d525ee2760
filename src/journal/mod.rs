//! Crash-safe runs (features `sqlite` and `postgres`).
//!
//! Give the client a [`Journal`] and the run a [key](crate::RunOptions::key). Calling `run_task`
//! again with that key is then always safe, after `kill -9`, a deploy, or on another replica: a call
//! runs at most once unless its tool is [idempotent](crate::Tool::idempotent), and a call whose fate
//! is unknown is [reported](crate::ErrorKind::OutcomeUnknown).
//!
//! ```no_run
//! use aist_client::journal::Journal;
//! use aist_client::{ClientBuilder, RunOptions, TaskRequest, text_input};
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! let journal = Journal::open("sqlite://runs.db").await?;
//! let client = ClientBuilder::from_env()?.journal(journal).max_active_tasks(5).build()?;
//!
//! let request = TaskRequest::new(1, [text_input("Refund order 17.")]);
//! let task = client.run_task(request, RunOptions::new().key("ticket-4711")).await?;
//! # Ok(()) }
//! ```
//!
//! # Invariants
//!
//! The *owner* of a run is the one process that may act on it. Its *epoch* counts its owners.
//!
//! 1. **A key names at most one task** in its account.
//! 2. **Write first.** "Creating" is committed before the create is sent, the uuid before the first
//!    poll, "started" after the guards and before the handler, and a result before it is submitted.
//! 3. **One owner.** Every write is conditional on the owner's epoch, which a takeover raises. An
//!    owner checks it before a handler, a submit and a cancel. One that has lost it does none of them.
//! 4. **A live owner keeps its run**, however long its handler takes. One heartbeat renews all runs
//!    of a process. Time is the database's, never a worker's.
//! 5. **A slot is held from "creating" until the task is known to have ended.** Slots are counted and
//!    taken in one transaction. A cancel that is owed is recorded, so that another process can finish it.
//! 6. **No token is stored.** Arguments, results, answers and error messages are.

mod admission;
mod approval;
mod claim;
mod database;
mod deferred;
mod failure;
mod gate;
mod heartbeat;
mod listing;
mod occupancy;
mod record;
mod schema;
mod subject;
mod upkeep;

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
pub use crate::ledger::CallState;
pub(crate) use admission::{Admission, Grant};
use database::Database;
pub use deferred::DeferredCall;
pub(crate) use gate::{Gate, Place};
pub use listing::{RunPage, RunState, StoredCall, StoredRun};
pub(crate) use subject::Subject;

/// Shorter than this, a pause of the scheduler would look like a death.
const MIN_TAKEOVER: Duration = Duration::from_millis(100);

/// A durable record of runs, in a file or a database that several processes can share.
///
/// Cheap to clone. It does its I/O on a thread of its own, so a busy or blocked runtime does not
/// make its process look dead.
#[derive(Clone)]
#[must_use]
pub struct Journal {
    database: Arc<Database>,
    account: Arc<str>,
    takeover_after: Duration,
    abandon_after: Duration,
    /// How long an operation is retried while the database is out of reach.
    patience: Duration,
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
        Ok(Self {
            database: Database::open(location.as_ref()).await?,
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
