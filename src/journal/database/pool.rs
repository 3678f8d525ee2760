//! Runs one attempt at a transaction, once its lane has room.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep};

use super::connection::Transaction;
use super::connections::Connections;
use super::database_failure::{DatabaseFailure, FailureKind};
use super::location::Address;

/// However slow a link has been, a process that freezes keeps its locks for no longer than this.
const MAX_IDLE_LIMIT: Duration = Duration::from_secs(128);
/// However many jobs wait, a database that is down is not tried more often than this in a lane.
const OUTAGE_PAUSE: Duration = Duration::from_millis(20);

/// Each lane may use a few connections at a time, so its work never queues behind that of another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::journal) enum Lane {
    Heartbeat,
    /// The writes of runs that have their lease.
    Owners,
    /// Any other write: a request for a lease, or an operator's.
    Requests,
    /// Transactions that only read. All of their statements see the same state.
    Reads,
}

/// How a transaction is run.
pub(super) struct Terms {
    pub(super) lane: Lane,
    pub(super) account: Arc<str>,
    pub(super) time_limit: Duration,
    /// For the statements that SQLite refuses inside a transaction.
    pub(super) is_bare: bool,
    /// How long Postgres waits for each statement. The time that a statement or its reply is under way
    /// counts too.
    pub(super) idle_limit: Duration,
}

impl Terms {
    /// For a transaction that may need more time than it had, as a large one does on a slow link.
    pub(super) fn double_limits(&mut self) {
        self.time_limit = self.time_limit.saturating_mul(2);
        self.idle_limit = MAX_IDLE_LIMIT.min(self.idle_limit * 2);
    }
}

pub(super) struct Pool {
    connections: Connections,
    permits: [Semaphore; 4],
    /// SQLite has one writer at a time, and its own waiting is not fair.
    file_writer: Option<Mutex<()>>,
    /// The latest failure that any write would have met, with its time.
    last_outage: RefCell<Option<(DatabaseFailure, Instant)>>,
}

impl Pool {
    pub(super) async fn open(address: Address) -> Result<Self, DatabaseFailure> {
        let is_file = address.file().is_some();
        Ok(Self {
            connections: Connections::open(address).await?,
            // In the order of `Lane`.
            permits: if is_file { [1, 1, 1, 1] } else { [1, 3, 2, 1] }.map(Semaphore::new),
            file_writer: is_file.then(Mutex::default),
            last_outage: RefCell::default(),
        })
    }

    /// Makes one attempt to commit `work`.
    pub(super) async fn attempt<T>(
        &self,
        terms: &Terms,
        work: &impl AsyncFn(&mut Transaction) -> sqlx::Result<T>,
    ) -> Result<T, DatabaseFailure> {
        let asked = Instant::now();
        let writes = terms.lane != Lane::Reads;
        let _permit =
            OptionFuture::from(self.permits.get(terms.lane as usize).map(Semaphore::acquire)).await;
        let _file_writer = match &self.file_writer {
            Some(file) if writes => Some(file.lock().await),
            _ => None,
        };
        // Otherwise the last of a long line would hear of an outage only when all before it had tried.
        if let Some((failure, time)) = &*self.last_outage.borrow()
            && *time > asked
            && (writes || failure.kind != FailureKind::Locked)
        {
            return Err(failure.clone());
        }
        let outcome = self.commit(terms, work).await;
        if let Err(failure) = &outcome {
            let stops_every_write = match failure.kind {
                FailureKind::Broken | FailureKind::Silent | FailureKind::TooManyConnections => true,
                FailureKind::Locked => self.file_writer.is_some(),
                FailureKind::TooSlow | FailureKind::Full | FailureKind::Refused => false,
            };
            if failure.is_link_lost() {
                sleep(OUTAGE_PAUSE).await;
            }
            if stops_every_write {
                self.last_outage.replace(Some((failure.clone(), Instant::now())));
            }
        }
        outcome
    }

    pub(super) async fn close(&self) {
        self.connections.close().await;
    }

    async fn commit<T>(
        &self,
        terms: &Terms,
        work: &impl AsyncFn(&mut Transaction) -> sqlx::Result<T>,
    ) -> Result<T, DatabaseFailure> {
        let writes = terms.lane != Lane::Reads;
        tracing::trace!(target: "aist_client::journal::database", writes, "journal transaction");
        let address = &self.connections.address;
        let is_postgres = address.file().is_none();
        let connection = self.connections.take().await?;
        let mut transaction =
            Transaction { connection, account: Arc::clone(&terms.account), is_postgres };
        let started = Instant::now();
        let whole = async {
            if terms.is_bare {
                return work(&mut transaction).await;
            }
            transaction.begin(writes, terms.idle_limit).await?;
            let value = work(&mut transaction).await?;
            transaction.script("COMMIT").await.map(|()| value)
        };
        let mut failure = match address.within(terms.time_limit, whole).await {
            Ok(value) => {
                self.connections.put_back(transaction.connection);
                return Ok(value);
            }
            Err(failure) => failure,
        };
        match failure.kind {
            // A client that is still sending sees only that the server has hung up, and not why.
            FailureKind::Broken if is_postgres && started.elapsed() >= terms.idle_limit => {
                failure.kind = FailureKind::TooSlow;
            }
            // The other connections have likely gone the same way.
            _ if failure.is_link_lost() => self.connections.discard_idle(),
            _ if is_postgres
                && address
                    .within(terms.time_limit, transaction.script("ROLLBACK"))
                    .await
                    .is_ok() =>
            {
                self.connections.put_back(transaction.connection);
            }
            _ => {}
        }
        Err(failure)
    }
}
