//! The journal's thread, with its lanes and their connections.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use futures_util::future::join_all;
use tokio::runtime::{self, Handle};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::connection::{Address, Connection};
use super::failure::unusable;
use super::lane::{Job, serve};
use super::statements::Access;
use crate::error::Result;

/// Work of one lane never queues behind that of another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::journal) enum LaneName {
    /// The writes of runs that have their lease. See [`Database::lane_for_owner`].
    Owners,
    OtherOwners,
    /// Writes that ask for a lease, and an operator's.
    Requests,
    /// Writes that can be many and can wait: joining the queue for slots, and upkeep.
    Bulk,
    Heartbeat,
    /// Statements that need no transaction around them.
    Direct,
    Reads,
}

/// An open database, served by a thread of its own. The thread ends when it is dropped, once every
/// lane is empty.
pub(in crate::journal) struct Database {
    lanes: Vec<(LaneName, mpsc::UnboundedSender<Job>)>,
    address: Arc<Address>,
    is_other_lane_next: AtomicBool,
    pub(in crate::journal) runtime: Handle,
}

impl Database {
    pub(in crate::journal) async fn open(location: &OsStr) -> Result<Self> {
        let (location, (opened, outcome)) = (location.to_owned(), oneshot::channel());
        let body = move || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| runtime.block_on(Self::serve(&location, opened)))
        };
        let no_thread = || unusable("its thread cannot be started");
        let thread = thread::Builder::new().name("aist-journal".into()).spawn(body);
        thread.map_err(|error| no_thread().caused_by(error))?;
        outcome.await.map_err(|error| no_thread().caused_by(error))?
    }

    /// The SQLite file, or `None` for Postgres.
    pub(in crate::journal) fn file(&self) -> Option<&Path> {
        self.address.file()
    }

    /// The lane for all the writes of one new owner. Postgres serves a connection with one core, and
    /// owners write the most, so there they are shared between two lanes.
    pub(in crate::journal) fn lane_for_owner(&self) -> LaneName {
        let is_other = self.is_other_lane_next.fetch_not(Ordering::Relaxed);
        if is_other && self.file().is_none() { LaneName::OtherOwners } else { LaneName::Owners }
    }

    pub(super) fn submit(&self, name: LaneName, job: Job) {
        if let Some((_, lane)) = self.lanes.iter().find(|(other, _)| *other == name) {
            // If the thread has gone, the job's caller hears of it when the job is dropped.
            let _ = lane.send(job);
        }
    }

    async fn serve(location: &OsStr, opened: oneshot::Sender<Result<Self>>) {
        let address = match Address::parse(location) {
            Ok(address) => Arc::new(address),
            Err(error) => return drop(opened.send(Err(error))),
        };
        let connections = [(); 5].map(|()| Mutex::new(Connection::new(&address)));
        let [reads, owners, other_owners, requests, heartbeat] = &connections;
        // A server that is not there is reported at once, where a transaction would wait for it.
        if let Err(failure) = reads.lock().await.open().await {
            return drop(opened.send(Err(failure.into())));
        }
        // SQLite has one writer at a time, and its own waiting is not fair.
        let (requests, heartbeat) =
            if address.file().is_some() { (owners, owners) } else { (requests, heartbeat) };
        let start = |(name, connection, access)| {
            let (lane, inbox) = mpsc::unbounded_channel();
            ((name, lane), serve(inbox, connection, access))
        };
        let (lanes, servers): (_, Vec<_>) = [
            (LaneName::Owners, owners, Access::Write),
            (LaneName::OtherOwners, other_owners, Access::Write),
            (LaneName::Requests, requests, Access::Write),
            (LaneName::Bulk, requests, Access::Write),
            (LaneName::Heartbeat, heartbeat, Access::Write),
            (LaneName::Direct, requests, Access::Direct),
            (LaneName::Reads, reads, Access::Read),
        ]
        .into_iter()
        .map(start)
        .unzip();
        let (is_other_lane_next, runtime) = (AtomicBool::new(false), Handle::current());
        drop(opened.send(Ok(Self { lanes, address, is_other_lane_next, runtime })));
        join_all(servers).await;
        for connection in &connections {
            connection.lock().await.close().await;
        }
    }
}
