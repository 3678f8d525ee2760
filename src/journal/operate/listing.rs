//! Lists runs: those that have a record, and those that queue for a slot.

use std::collections::HashMap;

use serde::Serialize;

use super::stored_run::{QueueRow, StoredRun};
use crate::error::Result;
use crate::journal::database::{Lane, Sql, sql};
use crate::journal::handle::Journal;
use crate::journal::names::{check_text, has_key, has_prefix};
use crate::journal::paging::{Position, cut_page, page_start};
use crate::journal::queue::queued_runs;
use crate::journal::states::RunState;
use crate::journal::stored::{CallRow, RunRow};
use crate::journal::transitions::Stored;

/// Which runs [`Journal::list_runs_where`] returns.
///
/// Needs the feature `sqlite` or `postgres`.
///
/// ```
/// use aist_client::journal::{RunFilter, RunState};
///
/// let filter = RunFilter::new().state(RunState::Failed).key_prefix("customer-7/");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct RunFilter {
    state: Option<RunState>,
    key_prefix: Option<String>,
}

/// One page of [`Journal::list_runs`].
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunPage {
    /// The runs, newest first.
    pub runs: Vec<StoredRun>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

impl RunFilter {
    /// All runs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the runs in this state.
    pub fn state(mut self, state: RunState) -> Self {
        self.state = Some(state);
        self
    }

    /// Only the runs whose key starts with exactly this text. A page then takes time in proportion to
    /// how many keys do.
    pub fn key_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.key_prefix = Some(prefix.into());
        self
    }
}

impl Journal {
    /// One page of the account's runs, newest first. `cursor` is `None` for the first page, and then
    /// the last page's [`next`](RunPage::next). A page has `limit` runs, from 1 to 1,000.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails, and
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for any other limit or cursor.
    pub async fn list_runs(&self, cursor: Option<&str>, limit: usize) -> Result<RunPage> {
        self.list_runs_where(&RunFilter::new(), cursor, limit).await
    }

    /// As [`list_runs`](Self::list_runs), for the runs that pass `filter`.
    ///
    /// # Errors
    ///
    /// As [`list_runs`](Self::list_runs).
    pub async fn list_runs_where(
        &self,
        filter: &RunFilter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<RunPage> {
        let start = page_start(cursor, limit, i64::MAX)?;
        let mut in_state = filter.state.map_or(sql!("TRUE"), Stored::condition);
        let mut of_keys = sql!("account = {account}");
        let mut age = sql!("created_at");
        if let Some(prefix) = &filter.key_prefix {
            check_text("prefix", prefix)?;
            of_keys = has_prefix(prefix);
            // As expressions these have no index, so the database looks the keys up and then sorts.
            age = sql!("created_at + 0");
            in_state = sql!("({in_state}) IS TRUE", in_state);
        }
        let page = sql!(
            "{of_keys} AND ({age}, id) < {start} ORDER BY {age} DESC, id DESC LIMIT {limit} + 1",
            of_keys,
            age,
            start,
            limit,
        );
        let recorded = sql!("{in_state} AND {page}", in_state, page);
        let queued = if matches!(filter.state, None | Some(RunState::Queued)) {
            page
        } else {
            sql!("FALSE")
        };
        let mut found = self.read_runs(&recorded, &queued).await?;
        found.sort_by(|(one, _), (other, _)| other.cmp(one));
        let (runs, next) = cut_page(found, limit);
        Ok(RunPage { runs, next })
    }

    /// The runs of one key, oldest first. There is at most one, unless `run_typed` asked again.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails, and
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a key with a NUL character.
    pub async fn find_runs(&self, key: &str) -> Result<Vec<StoredRun>> {
        check_text("key", key)?;
        let of_key = sql!("{has_key} ORDER BY turn", has_key = has_key(key));
        Ok(self.read_runs(&of_key, &of_key).await?.into_iter().map(|(_, run)| run).collect())
    }

    /// Returns the records that meet `recorded`, and then the queued runs that meet `queued`.
    async fn read_runs(&self, recorded: &Sql, queued: &Sql) -> Result<Vec<(Position, StoredRun)>> {
        let runs = sql!("FROM aist_journal_runs WHERE {recorded}", recorded);
        let calls = sql!(
            "FROM aist_journal_calls WHERE run_id IN (SELECT id {runs}) ORDER BY round, place",
            runs
        );
        let queued = sql!("{all} AND {queued}", all = queued_runs(), queued);
        let read = self.job(Lane::Reads).run(async move |transaction| {
            let runs: Vec<RunRow> = transaction.select(&runs).await?;
            let calls: Vec<CallRow> = transaction.select(&calls).await?;
            Ok((runs, calls, transaction.select::<QueueRow>(&queued).await?))
        });
        let (runs, all_calls, queued) = read.await?;
        let mut calls = HashMap::<_, Vec<_>>::new();
        for call in all_calls {
            calls.entry(call.run_id.clone()).or_default().push(call);
        }
        let mut found = Vec::new();
        for row in runs {
            let calls = calls.remove(&row.holder.id).unwrap_or_default();
            found.push(((row.created_at, row.holder.id.clone()), StoredRun::read(&row, &calls)));
        }
        for QueueRow { id, run_key, created_at } in queued {
            found.push(((created_at, id), StoredRun::queued(run_key, created_at)));
        }
        Ok(found)
    }
}
