//! The journal's connections. They are made when they are needed, and no wait for one ever times out.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::connection::{Connection, Transaction};
use super::database_failure::{DatabaseFailure, FailureKind};
use super::location::Address;

/// A firewall may have forgotten a connection that was idle for longer.
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);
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
}

pub(super) struct Pool {
    address: Address,
    permits: [Semaphore; 4],
    /// SQLite has one writer at a time, and its own waiting is not fair.
    file_writer: Option<Mutex<()>>,
    /// Each with the time of its last answer.
    idle: RefCell<Vec<(Connection, Instant)>>,
    /// The latest failure that any write would have met, with its time.
    last_outage: RefCell<Option<(DatabaseFailure, Instant)>>,
}

impl Pool {
    /// A server that is not there is reported at once, where a job would wait for it.
    pub(super) async fn open(address: Address) -> Result<Self, DatabaseFailure> {
        let is_file = address.file().is_some();
        Ok(Self {
            idle: RefCell::new(vec![(address.connect().await?, Instant::now())]),
            address,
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
            let is_link_lost = matches!(failure.kind, FailureKind::Broken | FailureKind::Silent);
            if is_link_lost {
                // The other connections have likely gone the same way.
                self.idle.take();
                sleep(OUTAGE_PAUSE).await;
            }
            if is_link_lost || (failure.kind == FailureKind::Locked && self.file_writer.is_some()) {
                self.last_outage.replace(Some((failure.clone(), Instant::now())));
            }
        }
        outcome
    }

    pub(super) async fn close(&self) {
        for (connection, _) in self.idle.take() {
            let _ = timeout(self.address.connect_limit, connection.close()).await;
        }
    }

    /// The connection is dropped after any failure.
    async fn commit<T>(
        &self,
        terms: &Terms,
        work: &impl AsyncFn(&mut Transaction) -> sqlx::Result<T>,
    ) -> Result<T, DatabaseFailure> {
        let writes = terms.lane != Lane::Reads;
        tracing::trace!(target: "aist_client::journal::database", writes, "journal transaction");
        self.idle.borrow_mut().retain(|(_, answered)| answered.elapsed() < MAX_IDLE_TIME);
        let idle = self.idle.borrow_mut().pop();
        let connection = match idle {
            Some((connection, _)) => connection,
            None => self.address.connect().await?,
        };
        let is_postgres = self.address.file().is_none();
        let mut transaction =
            Transaction { connection, account: Arc::clone(&terms.account), is_postgres };
        let whole = async {
            if terms.is_bare {
                return work(&mut transaction).await;
            }
            transaction.begin(writes).await?;
            let value = work(&mut transaction).await?;
            transaction.script("COMMIT").await.map(|()| value)
        };
        let value = self.address.within(terms.time_limit, whole).await?;
        self.idle.borrow_mut().push((transaction.connection, Instant::now()));
        Ok(value)
    }
}
