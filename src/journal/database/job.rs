//! One transaction on its way: it waits for its turn, and is sent again after a failure.

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backoff::backoff::Backoff;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};

use super::connection::{Transaction, USUAL_IDLE_LIMIT};
use super::database_failure::{DatabaseFailure, FailureKind, LOCK_WAIT, unusable};
use super::pool::{Lane, Pool, Terms};
use super::row::FromRow;
use super::sql::Sql;
use super::thread::Database;
use crate::error::Result;
use crate::recovery::{growing_delays, locked};

/// Longer than the wait for a lock, so that a server that is alive answers first.
const TIME_LIMIT: Duration = Duration::from_secs(8);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(400);

/// Keeps the jobs of one lease in order. No other order is kept (invariant 10).
#[derive(Default)]
pub(in crate::journal) struct Sequence {
    /// Closes when the latest job has ended.
    latest: Mutex<Option<oneshot::Receiver<()>>>,
    /// What keeps the job at the front from ending.
    failure: watch::Sender<Option<DatabaseFailure>>,
}

#[must_use]
pub(in crate::journal) struct Job<'a> {
    database: &'a Database,
    sequence: Option<&'a Sequence>,
    terms: Terms,
    retry_timeout: Duration,
    kept_with: Option<Box<dyn Any + Send>>,
}

/// Whoever waits for a job's outcome.
struct Caller<T> {
    reply: Option<oneshot::Sender<Result<T, DatabaseFailure>>>,
    retry_timeout: Duration,
    sent_at: Instant,
    first_failure: Option<Instant>,
    kept_with: Option<Box<dyn Any + Send>>,
}

impl<'a> Job<'a> {
    /// `retry_timeout` is how long the caller waits while the database fails.
    pub(in crate::journal) fn new(
        database: &'a Database,
        lane: Lane,
        account: &Arc<str>,
        retry_timeout: Duration,
    ) -> Self {
        let terms = Terms {
            lane,
            account: Arc::clone(account),
            time_limit: TIME_LIMIT,
            is_bare: false,
            idle_limit: USUAL_IDLE_LIMIT,
        };
        Self { database, sequence: None, terms, retry_timeout, kept_with: None }
    }

    pub(in crate::journal) fn in_order_of(self, sequence: &'a Sequence) -> Self {
        Self { sequence: Some(sequence), ..self }
    }

    /// For statements that take long on a large journal.
    pub(in crate::journal) fn time_limit(mut self, limit: Duration) -> Self {
        self.terms.time_limit = limit;
        self
    }

    /// For the statements that SQLite refuses inside a transaction.
    pub(in crate::journal) fn without_transaction(mut self) -> Self {
        self.terms.is_bare = true;
        self
    }

    /// Goes on trying through an outage of any length, though the caller has had its error. `held` lives
    /// until then.
    pub(in crate::journal) fn until_stored(self, held: impl Any + Send) -> Self {
        Self { kept_with: Some(Box::new(held)), ..self }
    }

    /// Sends the job now, whether or not the future is awaited. When a reply is lost, `work` is committed
    /// twice, so the second time must change nothing more (invariant 7).
    pub(in crate::journal) fn run<T, Work>(
        self,
        work: Work,
    ) -> impl Future<Output = Result<T>> + use<T, Work>
    where
        T: Send + 'static,
        Work: AsyncFn(&mut Transaction) -> sqlx::Result<T> + Send + 'static,
    {
        let Self { database, sequence, terms, retry_timeout, kept_with } = self;
        let (reply, outcome) = oneshot::channel();
        let (ended, end) = oneshot::channel();
        let previous = sequence.and_then(|sequence| locked(&sequence.latest).replace(end));
        let failures = sequence.map(|sequence| sequence.failure.clone()).unwrap_or_default();
        let mut caller = Caller {
            reply: Some(reply),
            retry_timeout,
            sent_at: Instant::now(),
            first_failure: None,
            kept_with,
        };
        database.spawn(async move |pool| {
            if let Some(previous) = previous {
                caller.wait_for_turn(previous, failures.subscribe()).await;
            }
            caller.send(&pool, terms, work, &failures).await;
            drop(ended);
        });
        async {
            Ok(outcome
                .await
                .map_err(|error| unusable("its thread has stopped").caused_by(error))??)
        }
    }

    pub(in crate::journal) fn execute(
        self,
        statement: Sql,
    ) -> impl Future<Output = Result<u64>> + use<> {
        self.run(async move |transaction| transaction.execute(&statement).await)
    }

    /// Runs one [query](Transaction::select).
    pub(in crate::journal) fn select<R: FromRow>(
        self,
        from: Sql,
    ) -> impl Future<Output = Result<Vec<R>>> + use<R> {
        self.run(async move |transaction| transaction.select(&from).await)
    }
}

impl<T> Caller<T> {
    /// The failures of the jobs ahead count against this caller's retry timeout too.
    async fn wait_for_turn(
        &mut self,
        mut previous: oneshot::Receiver<()>,
        mut failures: watch::Receiver<Option<DatabaseFailure>>,
    ) {
        loop {
            tokio::select! {
                biased;
                _ = &mut previous => return,
                Ok(()) = failures.changed() => {
                    if let Some(failure) = failures.borrow_and_update().clone() {
                        self.note(failure);
                    }
                }
            }
        }
    }

    async fn send(
        mut self,
        pool: &Pool,
        mut terms: Terms,
        work: impl AsyncFn(&mut Transaction) -> sqlx::Result<T>,
        failures: &watch::Sender<Option<DatabaseFailure>>,
    ) {
        let mut delays = growing_delays(FIRST_RETRY_DELAY, MAX_RETRY_DELAY);
        let mut is_first_attempt = true;
        while self.reply.is_some() || self.kept_with.is_some() {
            let failure = match pool.attempt(&terms, &work).await {
                Ok(value) => return self.answer(Ok(value)),
                Err(failure) => failure,
            };
            if matches!(failure.kind, FailureKind::Silent | FailureKind::TooSlow) {
                terms.double_limits();
            }
            // The connection may only have been stale, so each job gets one try on a new one.
            if std::mem::take(&mut is_first_attempt) && failure.kind != FailureKind::Locked {
                continue;
            }
            if failure.kind == FailureKind::Refused {
                return self.answer(Err(failure));
            }
            failures.send_replace(Some(failure.clone()));
            self.note(failure);
            sleep(delays.next_backoff().unwrap_or(MAX_RETRY_DELAY)).await;
        }
    }

    /// Sends the caller `failure` once its retry timeout has passed.
    fn note(&mut self, failure: DatabaseFailure) {
        let failing_for = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        let waits_for_lock =
            failure.kind == FailureKind::Locked && self.sent_at.elapsed() < LOCK_WAIT;
        if !failure.is_transient() || (failing_for >= self.retry_timeout && !waits_for_lock) {
            self.answer(Err(failure));
        }
    }

    fn answer(&mut self, outcome: Result<T, DatabaseFailure>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(outcome);
        }
    }
}
