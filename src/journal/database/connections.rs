//! The open connections. They are made when they are needed, and one that works is never given up, since a
//! full server may have no other.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::connection::Connection;
use super::database_failure::{DatabaseFailure, FailureKind};
use super::location::Address;

/// A firewall may have forgotten a connection that was idle for longer, so such a one is tried first.
const TRUSTED_IDLE_TIME: Duration = Duration::from_secs(120);
const PING_LIMIT: Duration = Duration::from_secs(1);
/// How long a full server is not asked again. Jobs share the journal's own connections meanwhile.
const FULL_SERVER_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Connections {
    pub(super) address: Address,
    /// Each with the time of its last answer.
    idle: RefCell<Vec<(Connection, Instant)>>,
    /// One permit for each of `idle`. Jobs that wait for a connection are served in order.
    available: Semaphore,
    /// When the server last had no connection to spare.
    last_refusal: RefCell<Option<(DatabaseFailure, Instant)>>,
}

impl Connections {
    /// A server that is not there is reported at once, where a job would wait for it.
    pub(super) async fn open(address: Address) -> Result<Self, DatabaseFailure> {
        let first = address.connect().await?;
        let idle = RefCell::new(vec![(first, Instant::now())]);
        Ok(Self { address, idle, available: Semaphore::new(1), last_refusal: RefCell::default() })
    }

    pub(super) async fn take(&self) -> Result<Connection, DatabaseFailure> {
        while let Some((mut connection, answered)) = self.pop_idle() {
            if answered.elapsed() < TRUSTED_IDLE_TIME
                || matches!(timeout(PING_LIMIT, connection.ping()).await, Ok(Ok(())))
            {
                return Ok(connection);
            }
        }
        match self.connect().await {
            Err(refusal) if refusal.kind == FailureKind::TooManyConnections => {
                let returned = timeout(FULL_SERVER_PAUSE, self.next_returned()).await;
                returned.ok().flatten().ok_or(refusal)
            }
            outcome => outcome,
        }
    }

    pub(super) fn put_back(&self, connection: Connection) {
        self.idle.borrow_mut().push((connection, Instant::now()));
        self.available.add_permits(1);
    }

    pub(super) fn discard_idle(&self) {
        while self.pop_idle().is_some() {}
    }

    pub(super) async fn close(&self) {
        while let Some((connection, _)) = self.pop_idle() {
            let _ = timeout(self.address.connect_limit, connection.close()).await;
        }
    }

    fn pop_idle(&self) -> Option<(Connection, Instant)> {
        self.available.try_acquire().ok()?.forget();
        self.idle.borrow_mut().pop()
    }

    async fn next_returned(&self) -> Option<Connection> {
        self.available.acquire().await.ok()?.forget();
        self.idle.borrow_mut().pop().map(|(connection, _)| connection)
    }

    async fn connect(&self) -> Result<Connection, DatabaseFailure> {
        if let Some((refusal, time)) = &*self.last_refusal.borrow()
            && time.elapsed() < FULL_SERVER_PAUSE
        {
            return Err(refusal.clone());
        }
        self.address.connect().await.inspect_err(|failure| {
            if failure.kind == FailureKind::TooManyConnections {
                self.last_refusal.replace(Some((failure.clone(), Instant::now())));
            }
        })
    }
}
