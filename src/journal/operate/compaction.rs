//! Removes the copies of erased values that SQLite keeps outside its rows.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::Result;
use crate::journal::database::{Lane, row, sql, unusable};
use crate::journal::handle::Journal;

/// Up to this size, rewriting the file holds other writers up for a fraction of a second.
const MAX_BYTES_REWRITTEN_UNASKED: i64 = 8 << 20;
const REWRITE_LIMIT: Duration = Duration::from_secs(3600);
const CHECKPOINT_RETRY_DELAY: Duration = Duration::from_millis(100);

row! { struct Size { bytes: i64 = sql!("(page_count - freelist_count) * page_size") } }
row! { struct Checkpoint { busy: bool } }

impl Journal {
    /// Rewrites a SQLite journal's file, which shrinks it and leaves no trace of what was erased or
    /// pruned. On Postgres it does nothing.
    ///
    /// When SQLite moves a row between pages, it can leave a piece of it in a page's unused space, where
    /// [`erase`](Self::erase) cannot overwrite it. So `erase` rewrites a journal of up to 8 MiB by
    /// itself. A larger one needs this call, once after any number of erasures. Choose a quiet time: all
    /// writers wait until it ends. It needs free space of up to twice the file's size, half of that in the
    /// temporary folder.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn compact(&self) -> Result<()> {
        match self.file_size().await? {
            None => return Ok(()),
            Some(..=MAX_BYTES_REWRITTEN_UNASKED) => self.rewrite_file("VACUUM").await?,
            // The copy that a rewrite makes may be too large for memory.
            Some(_) => {
                let rewrite = self
                    .rewrite_file("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY");
                rewrite.await.map_err(|error| error.with_hint(
                    "a rewrite also needs room in the temporary folder, which `SQLITE_TMPDIR` or `TMPDIR` names",
                ))?;
            }
        }
        self.empty_write_ahead_log().await
    }

    /// Does as much after an erasure as can be done without holding up other runs.
    pub(super) async fn scrub_file(&self) -> Result<()> {
        if let Some(..=MAX_BYTES_REWRITTEN_UNASKED) = self.file_size().await? {
            self.rewrite_file("VACUUM").await?;
        }
        self.empty_write_ahead_log().await
    }

    /// The bytes that are in use, or `None` on Postgres.
    async fn file_size(&self) -> Result<Option<i64>> {
        if self.database.file.is_none() {
            return Ok(None);
        }
        let size = sql!("FROM pragma_page_count, pragma_freelist_count, pragma_page_size");
        Ok(self.job(Lane::Reads).select(size).await?.pop().map(|Size { bytes }| bytes))
    }

    async fn rewrite_file(&self, script: &'static str) -> Result<()> {
        let job = self.job(Lane::Requests).without_transaction().time_limit(REWRITE_LIMIT);
        job.run(async move |transaction| transaction.script(script).await).await
    }

    /// SQLite's log has old copies of every page that was changed.
    async fn empty_write_ahead_log(&self) -> Result<()> {
        let Some(file) = &self.database.file else { return Ok(()) };
        let started = Instant::now();
        loop {
            let checkpoint =
                self.job(Lane::Requests).without_transaction().run(async |transaction| {
                    // Writers wait while this waits for readers, so it does that only briefly.
                    transaction.script("PRAGMA busy_timeout = 100").await?;
                    let outcome =
                        transaction.fetch(&sql!("PRAGMA wal_checkpoint(TRUNCATE)")).await?;
                    transaction.script("PRAGMA busy_timeout = 5000").await.map(|()| outcome)
                });
            if let Some(Checkpoint { busy: false }) = checkpoint.await?.pop() {
                return Ok(());
            }
            if started.elapsed() >= self.retry_timeout {
                let problem = format!(
                    "`{}`: a reader keeps its log from being emptied, which still has the erased values; call this again",
                    file.display()
                );
                return Err(unusable(problem).with_retry_advice(Some(true)));
            }
            sleep(CHECKPOINT_RETRY_DELAY).await;
        }
    }
}
