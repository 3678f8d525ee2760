//! Large changes, made in batches that hold up no run.

use tokio::time::{Instant, sleep};

use crate::error::Result;
use crate::journal::database::{Lane, Sql, Transaction};
use crate::journal::handle::Journal;

/// Small enough that a run's write waits only a moment behind a batch.
pub(super) const BATCH_SIZE: usize = 100;

impl Journal {
    /// Commits `statement` until it changes no row, and returns how many it changed in all.
    pub(super) async fn in_batches(&self, statement: Sql) -> Result<u64> {
        let mut total = 0;
        loop {
            let statement = statement.clone();
            match self.batch(async move |transaction| transaction.execute(&statement).await).await?
            {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }

    /// Commits one of many batches, and then pauses for as long as that took. SQLite's writers poll for its
    /// lock, so those of other processes need a gap to find it free.
    pub(super) async fn batch<T: Send + 'static>(
        &self,
        work: impl AsyncFn(&mut Transaction) -> sqlx::Result<T> + Send + 'static,
    ) -> Result<T> {
        let started = Instant::now();
        let outcome = self.job(Lane::Requests).run(work).await?;
        sleep(started.elapsed()).await;
        Ok(outcome)
    }
}
