//! The journal's own thread, which does all of its I/O.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::rc::Rc;
use std::thread;

use tokio::runtime::{self, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};

use super::database_failure::unusable;
use super::location::Address;
use super::pool::Pool;
use crate::error::Result;

type Spawn = Box<dyn FnOnce(Rc<Pool>) + Send>;

/// An open database. Its thread ends when it is dropped, once every job has ended.
pub(in crate::journal) struct Database {
    inbox: mpsc::UnboundedSender<Spawn>,
    /// The SQLite file, or `None` for Postgres.
    pub(in crate::journal) file: Option<PathBuf>,
    pub(in crate::journal) runtime: Handle,
}

impl Database {
    pub(in crate::journal) async fn open(location: &OsStr) -> Result<Self> {
        let location = location.to_owned();
        let (opened, outcome) = oneshot::channel();
        let body = move || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            runtime.map(|runtime| runtime.block_on(Self::serve(&location, opened)))
        };
        let no_thread = || unusable("its thread cannot be started");
        let thread = thread::Builder::new().name("aist-journal".into()).spawn(body);
        thread.map_err(|error| no_thread().caused_by(error))?;
        outcome.await.map_err(|error| no_thread().caused_by(error))?
    }

    /// If the thread has gone, `job` is dropped, and its caller hears of that.
    pub(super) fn spawn(&self, job: impl AsyncFnOnce(Rc<Pool>) + Send + 'static) {
        let _ = self.inbox.send(Box::new(|pool| drop(spawn_local(async { job(pool).await }))));
    }

    async fn serve(location: &OsStr, opened: oneshot::Sender<Result<Self>>) {
        let open = async {
            let address = Address::parse(location)?;
            let file = address.file().map(Into::into);
            Ok((file, Rc::new(Pool::open(address).await?)))
        };
        let (file, pool) = match open.await {
            Ok(open) => open,
            Err(error) => {
                let _ = opened.send(Err(error));
                return;
            }
        };
        let (inbox, mut arrivals) = mpsc::unbounded_channel::<Spawn>();
        drop(opened.send(Ok(Self { inbox, file, runtime: Handle::current() })));
        let jobs = LocalSet::new();
        jobs.run_until(async {
            while let Some(spawn) = arrivals.recv().await {
                spawn(Rc::clone(&pool));
            }
        })
        .await;
        jobs.await;
        pool.close().await;
    }
}
