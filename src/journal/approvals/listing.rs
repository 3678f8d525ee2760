//! Lists deferred calls.

use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::journal::database::{Lane, sql};
use crate::journal::handle::Journal;
use crate::journal::paging::{cut_page, page_start};
use crate::journal::states::DeferredState;
use crate::journal::stored::{DeferredRow, Details, from_json, time};
use crate::journal::transitions::Stored;
use crate::task::{ToolCall, ToolOutput};
use crate::tool::Deferral;

/// A call that a guard has put off for a person to decide; see [`Verdict::defer`](crate::Verdict::defer).
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DeferredCall {
    /// Names it to [`approve_call`](crate::Client::approve_call) and
    /// [`deny_call`](crate::Client::deny_call).
    pub id: String,
    /// The name and the arguments that the handler will get.
    pub call: ToolCall,
    /// The key of the run that made it, if that had one.
    pub key: Option<String>,
    /// The task that made it.
    pub task_uuid: String,
    /// What the guard told the model.
    pub message: String,
    /// When it was deferred.
    pub deferred_at: SystemTime,
    /// What the guard stored with [`Verdict::with_data`](crate::Verdict::with_data).
    pub data: Option<Value>,
    /// What [`ToolContext::idempotency_key`](crate::ToolContext::idempotency_key) returns in its handler.
    pub idempotency_key: String,
    /// Where it stands.
    pub state: DeferredState,
    /// Its output, once it has finished.
    pub output: Option<ToolOutput>,
    /// Why it was denied, if a reason was given.
    pub denial_reason: Option<String>,
}

/// One page of [`Journal::list_deferred_calls`].
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DeferredPage {
    /// The calls, oldest first.
    pub calls: Vec<DeferredCall>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

impl Journal {
    /// The account's calls that are yet to be approved or denied, oldest first.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn deferred_calls(&self) -> Result<Vec<DeferredCall>> {
        let undecided = sql!(
            "FROM aist_journal_deferred WHERE account = {account} AND state = 'undecided' ORDER BY created_at, id"
        );
        Ok(self.job(Lane::Reads).select(undecided).await?.iter().map(DeferredCall::read).collect())
    }

    /// The deferred call with this id, in whatever state.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn deferred_call(&self, id: &str) -> Result<Option<DeferredCall>> {
        Ok(self.find_deferred(id).await?.as_ref().map(DeferredCall::read))
    }

    /// One page of the account's deferred calls in `state`, or in any state, oldest first. `cursor` and
    /// `limit` are as for [`list_runs`](Self::list_runs).
    ///
    /// # Errors
    ///
    /// As [`list_runs`](Self::list_runs).
    pub async fn list_deferred_calls(
        &self,
        state: Option<DeferredState>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<DeferredPage> {
        let page = sql!(
            "FROM aist_journal_deferred WHERE account = {account} AND {in_state}
             AND (created_at, id) > {start} ORDER BY created_at, id LIMIT {limit} + 1",
            in_state = state.map_or(sql!("TRUE"), Stored::condition),
            start = page_start(cursor, limit, 0)?,
            limit,
        );
        let rows: Vec<DeferredRow> = self.job(Lane::Reads).select(page).await?;
        let found = rows
            .iter()
            .map(|row| ((row.created_at, row.holder.id.clone()), DeferredCall::read(row)));
        let (calls, next) = cut_page(found.collect(), limit);
        Ok(DeferredPage { calls, next })
    }
}

impl DeferredCall {
    fn read(row: &DeferredRow) -> Self {
        let Details { key, deferral, .. } = row.details_or_stand_in();
        let Deferral { call, task_uuid, message, data, idempotency_key, .. } = deferral;
        Self {
            id: row.holder.id.clone(),
            call,
            key,
            task_uuid,
            message,
            deferred_at: time(row.created_at),
            data,
            idempotency_key,
            // If even that is damaged, nobody knows whether the call ran.
            state: row.state().unwrap_or(DeferredState::Started),
            output: from_json(row.output.as_deref().filter(|_| !row.is_in_doubt))
                .unwrap_or_default(),
            denial_reason: from_json(row.denial.as_deref()).unwrap_or_default(),
        }
    }
}
