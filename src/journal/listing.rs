//! Lists runs: those that have a record, and those that queue for a slot.

use std::collections::HashMap;

use serde::Serialize;

use super::database::{Row, Transaction};
use super::handle::Journal;
use super::names::{HAS_PREFIX, bind_prefix, check_text};
use super::ownership::select_owned;
use super::paging::{Position, bind_page, cut_page, position};
use super::records::RUN_COLUMNS;
use super::slot_queue::QUEUED_RUNS;
use super::states::{RunState, quoted};
use super::stored_run::StoredRun;
use crate::error::Result;

/// Which runs [`Journal::list_runs_where`] gives.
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
        let mut read = bind_page(self.read(), cursor, limit, i64::MAX)?;
        let (mut of_keys, mut age, mut state) = ("TRUE", "created_at", "state");
        if let Some(prefix) = &filter.key_prefix {
            check_text("prefix", prefix)?;
            // As expressions these have no index, so the database looks the keys up and then sorts.
            (read, of_keys, age, state) =
                (bind_prefix(read, prefix), HAS_PREFIX, "created_at + 0", "state || ''");
        }
        let page = format!(
            "{of_keys} AND ({age}, id) < ($time, $after) ORDER BY {age} DESC, id DESC LIMIT $limit"
        );
        let (recorded, queued) = match filter.state {
            None => (page.clone(), page),
            Some(RunState::Queued) => ("FALSE".into(), page),
            Some(wanted) => (format!("{state} = {} AND {page}", quoted(&wanted)), "FALSE".into()),
        };
        let mut found = read_runs(read, &recorded, &queued).await?;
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
        let of_key = "run_key = $key ORDER BY turn";
        let found = read_runs(self.read().with("key", key), of_key, of_key).await?;
        Ok(found.into_iter().map(|(_, run)| run).collect())
    }
}

/// Gives the records that meet `recorded`, and then the queued runs that meet `queued`.
async fn read_runs(
    read: Transaction<'_>,
    recorded: &str,
    queued: &str,
) -> Result<Vec<(Position, StoredRun)>> {
    let runs = format!("FROM aist_journal_runs WHERE account = $account AND {recorded}");
    let read = read
        .run(format!("{} {runs}", select_owned(RUN_COLUMNS)))
        .run(format!("SELECT * FROM aist_journal_calls WHERE run_id IN (SELECT id {runs}) ORDER BY round, place"))
        .run(format!("SELECT * {QUEUED_RUNS} AND {queued}"));
    let [runs, all_calls, queued] = read.commit_apart().await?;
    let mut calls = HashMap::<_, Vec<_>>::new();
    for call in all_calls {
        calls.entry(call.text("run_id")?).or_default().push(call);
    }
    let recorded = |row: &Row| {
        let calls = calls.remove(&row.text("id")?).unwrap_or_default();
        Ok((position(row)?, StoredRun::read(row, &calls)?))
    };
    let queued = queued.iter().map(|row| Ok((position(row)?, StoredRun::queued(row)?)));
    runs.iter().map(recorded).chain(queued).collect()
}
