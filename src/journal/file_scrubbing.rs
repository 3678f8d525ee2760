//! Removes the copies of erased values that SQLite keeps outside its rows.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::database::{LaneName, unusable};
use super::handle::Journal;
use crate::error::Result;

/// Up to this size, rewriting the file holds other writers up for a fraction of a second.
const MAX_BYTES_REWRITTEN_UNASKED: i64 = 8 << 20;
const REWRITE_LIMIT: Duration = Duration::from_secs(3600);
const CHECKPOINT_RETRY_DELAY: Duration = Duration::from_millis(100);

impl Journal {
    /// Rewrites a SQLite journal's file, which shrinks it and leaves no trace of what was erased or
    /// pruned. On Postgres it does nothing.
    ///
    /// When SQLite moves a row between pages, it can leave a piece of it in a page's unused space, where
    /// [`erase`](Self::erase) cannot overwrite it. So `erase` rewrites a journal of up to 8 MiB by
    /// itself. A larger one needs this call, once after any number of erasures. Choose a quiet time: all
    /// writers wait until it ends, and it needs as much free space as the file has.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn compact(&self) -> Result<()> {
        if self.database.file().is_some() {
            self.transaction(LaneName::Direct)
                .time_limit(REWRITE_LIMIT)
                .run("VACUUM")
                .commit()
                .await?;
        }
        self.empty_write_ahead_log().await
    }

    /// Does as much after an erasure as can be done without holding up other runs.
    pub(super) async fn scrub_file(&self) -> Result<()> {
        if self.database.file().is_none() {
            return Ok(());
        }
        let size = "SELECT (page_count - freelist_count) * page_size AS bytes
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        match self.read().run(size).first_row().await?.map(|row| row.number("bytes")).transpose()? {
            Some(..=MAX_BYTES_REWRITTEN_UNASKED) => self.compact().await,
            _ => self.empty_write_ahead_log().await,
        }
    }

    /// SQLite's log has old copies of every page that was changed.
    async fn empty_write_ahead_log(&self) -> Result<()> {
        let Some(file) = self.database.file() else { return Ok(()) };
        let started = Instant::now();
        loop {
            // Writers wait while this waits for readers, so it does that only briefly.
            let checkpoint = self.transaction(LaneName::Direct).run("PRAGMA busy_timeout = 100");
            let checkpoint = checkpoint
                .run("PRAGMA wal_checkpoint(TRUNCATE)")
                .run("PRAGMA busy_timeout = $lock_wait");
            let [_, outcome] = checkpoint.commit_apart().await?;
            if !outcome.first().map_or(Ok(true), |row| row.flag("busy"))? {
                return Ok(());
            }
            if started.elapsed() >= self.patience {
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
