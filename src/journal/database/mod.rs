//! The database behind a journal: the thread that talks to it, and transactions that are retried.

mod errors;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;
mod transaction;

use std::ffi::OsStr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Journal;
use super::heartbeat::Heartbeat;
use crate::error::Result;
pub(super) use errors::unusable;
pub(super) use statement::{Json, Statement, sql, time_at};
pub(super) use transaction::{Access, Pool, Transaction};

/// Ends an attempt on a server that has stopped answering.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(20);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);

/// The body of a transaction. It may run again after a commit whose reply was lost, so running it
/// twice must be the same as running it once.
pub(super) type Work<Input, T> =
    for<'a> fn(&'a mut Transaction, &'a Input) -> BoxFuture<'a, Result<T>>;

pub(super) struct Database {
    pub(super) pool: Pool,
    pub(super) heartbeat: Arc<Heartbeat>,
    runtime: Handle,
    _stops_the_thread: DropGuard,
}

impl Database {
    pub(super) async fn open(location: &OsStr) -> Result<Arc<Self>> {
        let (location, (opened, outcome)) = (location.to_owned(), oneshot::channel());
        let serve = async move {
            let pool = match Pool::open(&location).await {
                Ok(pool) => pool,
                Err(error) => return drop(opened.send(Err(error))),
            };
            let (closed, heartbeat) = (CancellationToken::new(), Arc::new(Heartbeat::default()));
            let database = Self {
                pool: pool.clone(),
                heartbeat: Arc::clone(&heartbeat),
                runtime: Handle::current(),
                _stops_the_thread: closed.clone().drop_guard(),
            };
            drop(opened.send(Ok(Arc::new(database))));
            closed.run_until_cancelled(heartbeat.beat(&pool)).await;
            pool.close().await;
        };
        let body = || {
            runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map(|runtime| runtime.block_on(serve))
        };
        let no_thread = || unusable("its thread cannot be started");
        thread::Builder::new()
            .name("aist-journal".into())
            .spawn(body)
            .map_err(|error| no_thread().caused_by(error))?;
        outcome.await.map_err(|error| no_thread().caused_by(error))?
    }
}

impl Journal {
    /// Starts `work` on the journal's thread. It goes on if the future is dropped, so that no write
    /// is left halfway.
    pub(super) fn spawn<T, F>(&self, work: impl FnOnce(Self) -> F) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let task = self.database.runtime.spawn(work(self.clone()));
        Box::pin(async {
            task.await.map_err(|error| unusable("its thread has stopped").caused_by(error))?
        })
    }

    /// Runs one transaction on the journal's thread.
    pub(super) fn transact<Input, T>(
        &self,
        access: Access,
        input: Input,
        work: Work<Input, T>,
    ) -> BoxFuture<'static, Result<T>>
    where
        Input: Send + Sync + 'static,
        T: Send + 'static,
    {
        self.spawn(|journal| async move { journal.transact_here(access, &input, work).await })
    }

    /// For code that is on the journal's thread already.
    pub(super) async fn transact_here<Input, T>(
        &self,
        access: Access,
        input: &Input,
        work: Work<Input, T>,
    ) -> Result<T> {
        self.database.pool.transact(access, self.patience, input, work).await
    }
}

impl Pool {
    /// Commits `work`, and retries passing failures of the database for as long as `patience`.
    pub(in crate::journal) async fn transact<Input, T>(
        &self,
        access: Access,
        patience: Duration,
        input: &Input,
        work: Work<Input, T>,
    ) -> Result<T> {
        let attempt = || async {
            tracing::trace!(writes = access == Access::Write, "journal transaction");
            let mut transaction = self.begin(access).await?;
            let outcome = work(&mut transaction, input).await?;
            transaction.commit().await.map(|()| outcome)
        };
        retrying(patience, || async {
            timeout(ATTEMPT_LIMIT, attempt()).await.map_err(errors::silent)?
        })
        .await
    }
}

async fn retrying<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let (started, mut delay) = (Instant::now(), FIRST_RETRY_DELAY);
    loop {
        match attempt().await {
            Err(error) if errors::may_pass(&error) && started.elapsed() < patience => {
                sleep(delay).await;
            }
            outcome => return outcome,
        }
        delay = MAX_RETRY_DELAY.min(delay * 2);
    }
}
