//! Reads stored runs.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Journal;
use super::claim::IS_OWNED;
use super::database::{Access, Json, Statement, Transaction, sql, time_at};
use super::failure::Failure;
use crate::error::{Error, Result};
use crate::ledger::{CallState, Ledger, LedgerRound, idempotency_key};
use crate::task::{ToolCall, ToolOutput};

const MAX_PAGE_SIZE: usize = 1000;

/// Where a run stands in the journal. The first three hold a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunState {
    /// The create is about to be sent, or its reply is awaited.
    Creating,
    /// The task exists, and is not known to have ended.
    Active,
    /// The run has ended early, and its task is yet to be canceled.
    Canceling,
    /// The create's fate is unknown. The key's next use is told so.
    CreateLost,
    /// The task has ended, and the key gives it.
    Finished,
    /// The run has ended early, and the key gives that error.
    Failed,
}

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

/// One call of a [`StoredRun`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StoredCall {
    /// Its round, counted from 1.
    pub round: u32,
    /// The call, as the model made it.
    pub call: ToolCall,
    /// How far it has come.
    pub state: CallState,
    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) gives its handler.
    pub idempotency_key: String,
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

#[derive(Deserialize)]
struct RunRow {
    id: String,
    run_key: Option<String>,
    task_uuid: Option<String>,
    state: RunState,
    owner: Option<String>,
    created_at: u64,
    updated_at: u64,
    ended_at: Option<u64>,
    failure: Option<Json<Failure>>,
}

#[derive(Deserialize)]
struct CallRow {
    round: u32,
    place: usize,
    tool_call: Json<ToolCall>,
    has_started: u8,
    output: Option<Json<ToolOutput>>,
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
        let text = select("(created_at, id) < ($2, $3) ORDER BY created_at DESC, id DESC LIMIT $4");
        let mut found = self.read_runs(sql!(text, &*self.account, time, id, limit + 1)).await?;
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
        let found =
            self.read_runs(sql!(select("run_key = $2 ORDER BY turn"), &*self.account, key)).await?;
        Ok(found.into_iter().map(|(_, run)| run).collect())
    }

    /// Gives each run with its cursor.
    async fn read_runs(&self, query: Statement) -> Result<Vec<(String, StoredRun)>> {
        self.transact(Access::Read, query, |transaction, query| {
            Box::pin(async {
                let mut runs = Vec::new();
                for row in transaction.rows::<RunRow>(query).await? {
                    let calls = read_calls(transaction, &row.id).await?;
                    runs.push((format!("{}-{}", row.created_at, row.id), row.into_run(calls)));
                }
                Ok(runs)
            })
        })
        .await
    }
}

fn select(condition: &str) -> String {
    format!(
        "SELECT id, run_key, task_uuid, state, CASE WHEN {IS_OWNED} THEN owner END AS owner,
             created_at, updated_at, ended_at, failure
         FROM aist_journal_runs WHERE account = $1 AND {condition}"
    )
}

impl RunRow {
    fn into_run(self, calls: Vec<StoredCall>) -> StoredRun {
        let failure = self
            .failure
            .map(|Json(failure)| failure)
            .or_else(|| (self.state == RunState::Failed).then(Failure::default));
        StoredRun {
            key: self.run_key,
            task_uuid: self.task_uuid,
            state: self.state,
            owner: self.owner,
            created_at: time_at(self.created_at),
            updated_at: time_at(self.updated_at),
            ended_at: self.ended_at.map(time_at),
            error: failure.map(|failure| failure.into_error().to_string()),
            calls,
        }
    }
}

async fn read_calls(transaction: &mut Transaction, run_id: &str) -> Result<Vec<StoredCall>> {
    let query =
        sql!("SELECT * FROM aist_journal_calls WHERE run_id = $1 ORDER BY round, place", run_id);
    let call = |row: CallRow| StoredCall {
        round: row.round,
        call: row.tool_call.0,
        state: match row.output {
            Some(Json(output)) => CallState::Finished(output),
            None if row.has_started == 0 => CallState::Waiting,
            None => CallState::Started,
        },
        idempotency_key: idempotency_key(run_id, row.round, row.place),
    };
    Ok(transaction.rows(&query).await?.into_iter().map(call).collect())
}

pub(super) async fn read_ledger(transaction: &mut Transaction, run_id: &str) -> Result<Ledger> {
    let calls = read_calls(transaction, run_id).await?;
    let round = |calls: &[StoredCall]| {
        let (calls, states) =
            calls.iter().map(|stored| (stored.call.clone(), stored.state.clone())).unzip();
        LedgerRound { calls, states }
    };
    Ok(Ledger { rounds: calls.chunk_by(|one, next| one.round == next.round).map(round).collect() })
}
