//! Reads stored runs.

use std::collections::HashMap;
use std::time::SystemTime;

use serde::Serialize;

use super::database::{Row, Transaction};
use super::handle::Journal;
use super::names::check_name;
use super::ownership::select_owned;
use super::records::{RUN_COLUMNS, StoredCall, stored_error};
use super::states::RunState;
use crate::error::{Error, Result};

const MAX_PAGE_SIZE: usize = 1000;

/// A run as the journal has it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredRun {
    /// Its key, if it has one.
    pub key: Option<String>,
    /// Its task's id, once that is known.
    pub task_uuid: Option<String>,
    /// Where it stands.
    pub state: RunState,
    /// Its live owner, if it has one: the `HOSTNAME`, the process id and a random part.
    pub owner: Option<String>,
    /// When it began.
    pub created_at: SystemTime,
    /// When its owner last wrote to it.
    pub updated_at: SystemTime,
    /// When it gave up its slot.
    pub ended_at: Option<SystemTime>,
    /// The message of the error that ended it.
    pub error: Option<String>,
    /// Its calls, in order.
    pub calls: Vec<StoredCall>,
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

impl Journal {
    /// One page of the account's runs, newest first. `cursor` is `None` for the first page, and then
    /// the last page's [`next`](RunPage::next). A page has `limit` runs, from 1 to 1,000.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails, and
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for any other limit or cursor.
    pub async fn list_runs(&self, cursor: Option<&str>, limit: usize) -> Result<RunPage> {
        if !(1..=MAX_PAGE_SIZE).contains(&limit) {
            return Err(Error::invalid_input(format!("a page has 1 to {MAX_PAGE_SIZE} runs")));
        }
        let position = cursor.map_or(Some((i64::MAX, "")), |cursor| {
            cursor.split_once('-').and_then(|(time, id)| Some((time.parse().ok()?, id)))
        });
        let (time, id) =
            position.ok_or_else(|| Error::invalid_input("the cursor is not a page's `next`"))?;
        let page = self.read().with("time", time).with("after", id).with("limit", limit + 1);
        let older =
            "(created_at, id) < ($time, $after) ORDER BY created_at DESC, id DESC LIMIT $limit";
        let mut found = read_runs(page, older).await?;
        let has_more = found.len() > limit;
        found.truncate(limit);
        let next = found.last().filter(|_| has_more).map(|(cursor, _)| cursor.clone());
        Ok(RunPage { runs: found.into_iter().map(|(_, run)| run).collect(), next })
    }

    /// The runs of one key, oldest first. There is at most one, unless `run_typed` asked again.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn find_runs(&self, key: &str) -> Result<Vec<StoredRun>> {
        if check_name("key", key).is_err() {
            return Ok(Vec::new());
        }
        let found = read_runs(self.read().with("key", key), "run_key = $key ORDER BY turn").await?;
        Ok(found.into_iter().map(|(_, run)| run).collect())
    }
}

/// Gives each run that meets `condition`, with its cursor.
async fn read_runs(read: Transaction<'_>, condition: &str) -> Result<Vec<(String, StoredRun)>> {
    let runs = format!("FROM aist_journal_runs WHERE account = $account AND {condition}");
    let read = read.run(format!("{} {runs}", select_owned(RUN_COLUMNS))).run(format!(
        "SELECT * FROM aist_journal_calls WHERE run_id IN (SELECT id {runs}) ORDER BY round, place"
    ));
    let mut results = read.commit_each().await?.into_iter();
    let [runs, all_calls] = [(); 2].map(|()| results.next().unwrap_or_default());
    let mut calls = HashMap::<_, Vec<_>>::new();
    for call in all_calls {
        calls.entry(call.text("run_id")?).or_default().push(call);
    }
    let with_cursor = |row: &Row| {
        let id = row.text("id")?;
        let run = StoredRun::read(row, &calls.remove(&id).unwrap_or_default())?;
        Ok((format!("{}-{id}", row.number("created_at")?), run))
    };
    runs.iter().map(with_cursor).collect()
}

impl StoredRun {
    /// What cannot be read is left out, and the run's `error` then says so (invariant 8).
    fn read(row: &Row, calls: &[Row]) -> Result<Self> {
        let mut damage = None;
        let mut note = |error: Error| damage = Some(error);
        let ended_at = row.optional_time("ended_at")?;
        let likely_state = if ended_at.is_some() { RunState::Failed } else { RunState::Active };
        let state = row.variant("state").map_err(&mut note).unwrap_or(likely_state);
        let calls = calls
            .iter()
            .filter_map(|call| StoredCall::read(call).map_err(&mut note).ok())
            .collect();
        let has_failed = state == RunState::Failed || row.optional_text("failure")?.is_some();
        let failure = has_failed.then(|| stored_error(row).map_err(&mut note).ok()).flatten();
        Ok(Self {
            key: row.optional_text("run_key")?,
            task_uuid: row.optional_text("task_uuid")?,
            state,
            owner: row.optional_text("owner")?.filter(|_| row.flag("is_owned").is_ok_and(|is| is)),
            created_at: row.time("created_at")?,
            updated_at: row.time("updated_at")?,
            ended_at,
            error: damage.or(failure).map(|error| error.to_string()),
            calls,
        })
    }
}
