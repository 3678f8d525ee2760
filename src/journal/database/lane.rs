//! A *lane* is a queue of transactions. It commits them in order, many in one commit, and sends them
//! again after a failure.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use backoff::backoff::Backoff;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::failure::{DatabaseFailure, FailureKind};
use super::row::Row;
use super::statements::{Access, Statements};
use crate::recovery::growing_delays;

/// Small enough that a commit holds up another lane or process for milliseconds only.
const MAX_BATCH_LENGTH: usize = 64;
const MAX_BATCH_BYTES: usize = 1 << 20;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(20);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(400);

/// The rows of each statement.
pub(super) type Outcome = Result<Vec<Vec<Row>>, DatabaseFailure>;

/// One transaction on its way.
pub(super) struct Job {
    pub(super) statements: Statements,
    /// How long its caller waits while the database fails.
    pub(super) patience: Duration,
    /// How long its first attempt may take. Each attempt that runs out gives the next twice as long.
    pub(super) time_limit: Duration,
    /// If this is set, the job is retried even after its caller has given up. The value is kept
    /// alive until the commit.
    pub(super) kept_with: Option<Arc<dyn Any + Send + Sync>>,
    pub(super) caller: Option<oneshot::Sender<Outcome>>,
    pub(super) first_failure: Option<Instant>,
    /// Set once it was part of a commit that failed, since the fault may be its own.
    pub(super) goes_alone: bool,
}

/// Serves `inbox` until it is closed and empty. Lanes that share a connection take turns.
pub(super) async fn serve(
    mut inbox: mpsc::UnboundedReceiver<Job>,
    connection: &Mutex<Connection>,
    access: Access,
) {
    let (mut queue, mut delays) =
        (VecDeque::new(), growing_delays(FIRST_RETRY_DELAY, MAX_RETRY_DELAY));
    loop {
        if queue.is_empty() {
            let Some(job) = inbox.recv().await else { return };
            queue.push_back(job);
        }
        let mut connection = connection.lock().await;
        queue.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
        let length = batch_length(&queue);
        let batch: Vec<_> = queue.iter().take(length).map(|job| &job.statements).collect();
        let limit = queue.iter().take(length).map(|job| job.time_limit).max().unwrap_or_default();
        let outcome = connection.run(access, &batch, limit).await;
        drop(connection);
        match outcome {
            Ok(results) => {
                let mut results = results.into_iter();
                for mut job in queue.drain(..length) {
                    job.answer(Ok(results.by_ref().take(job.statements.texts.len()).collect()));
                }
                delays.reset();
            }
            Err(failure) => {
                if must_pause_after(&failure, &mut queue, length) {
                    sleep(delays.next_backoff().unwrap_or(MAX_RETRY_DELAY)).await;
                }
            }
        }
    }
}

fn batch_length(queue: &VecDeque<Job>) -> usize {
    let mut bytes = 0;
    let fits = |job: &&Job| {
        bytes += job.statements.size();
        !job.goes_alone && bytes <= MAX_BATCH_BYTES
    };
    queue.iter().take(MAX_BATCH_LENGTH).take_while(fits).count().max(1)
}

/// Decides what becomes of the queue after its first `length` jobs have failed.
fn must_pause_after(failure: &DatabaseFailure, queue: &mut VecDeque<Job>, length: usize) -> bool {
    let is_second_attempt = queue.front().is_some_and(|job| job.goes_alone);
    for job in queue.iter_mut().take(length) {
        job.goes_alone = true;
        if failure.kind == FailureKind::Silent {
            job.time_limit = job.time_limit.saturating_mul(2);
        }
    }
    // The connection may only have been stale, so each job gets one try on a new one.
    if !is_second_attempt && failure.kind != FailureKind::Locked {
        return false;
    }
    if failure.kind == FailureKind::Refused {
        queue.pop_front().iter_mut().for_each(|job| job.answer(Err(failure.clone())));
        return false;
    }
    queue.retain_mut(|job| {
        let failing_for = job.first_failure.get_or_insert_with(Instant::now).elapsed();
        if failing_for >= job.patience || !failure.is_transient() {
            job.answer(Err(failure.clone()));
        }
        job.caller.is_some() || job.kept_with.is_some()
    });
    true
}

impl Job {
    fn answer(&mut self, outcome: Outcome) {
        if let Some(caller) = self.caller.take() {
            let _ = caller.send(outcome);
        }
    }
}
