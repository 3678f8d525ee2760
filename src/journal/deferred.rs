//! Stores, lists and denies the calls that guards have deferred.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Journal;
use super::claim::IS_OWNED;
use super::database::{Access, Json, Statement, Transaction, sql, time_at};
use super::subject::digest;
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::Deferral;
use crate::task::{ToolCall, ToolOutput};
use crate::text::excerpt;

/// A call that waits for a person; see [`Verdict::defer`](crate::Verdict::defer).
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
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Undecided,
    /// It was approved, and its handler has started.
    Started,
    Finished,
    Denied,
}

#[derive(Deserialize)]
pub(super) struct Row {
    id: String,
    pub(super) state: State,
    pub(super) details: Json<Details>,
    pub(super) output: Option<Json<ToolOutput>>,
    created_at: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Details<D = Deferral> {
    key: Option<String>,
    #[serde(flatten)]
    pub(super) deferral: D,
}

impl Journal {
    /// The account's calls that are yet to be approved or denied, oldest first.
    ///
    /// # Errors
    ///
    /// [`Journal`](ErrorKind::Journal) if the database fails.
    pub async fn deferred_calls(&self) -> Result<Vec<DeferredCall>> {
        let query = sql!(
            "SELECT * FROM aist_journal_deferred WHERE account = $1 AND state = 'undecided'
             ORDER BY created_at, id",
            &*self.account
        );
        let rows: Vec<Row> = self
            .transact(Access::Read, query, |transaction, query| Box::pin(transaction.rows(query)))
            .await?;
        let listed = |row: Row| {
            let Details { key, deferral: Deferral { call, task_uuid, message, .. } } =
                row.details.0;
            DeferredCall {
                id: row.id,
                call,
                key,
                task_uuid,
                message,
                deferred_at: time_at(row.created_at),
            }
        };
        Ok(rows.into_iter().map(listed).collect())
    }

    pub(crate) async fn deny(&self, id: &str) -> Result<()> {
        let input = (self.account.clone(), id.to_owned());
        self.transact(Access::Write, input, |transaction, (account, id)| {
            Box::pin(deny(transaction, account, id))
        })
        .await
    }
}

/// The id comes from the run and the call, so the same call twice in one run is one entry.
pub(super) fn insert(
    journal: &Journal,
    run_id: &str,
    key: Option<&str>,
    deferral: &Deferral,
) -> Statement {
    sql!(
        "INSERT INTO aist_journal_deferred (id, account, state, details, created_at, updated_at)
         VALUES ($1, $2, 'undecided', $3, NOW_MS, NOW_MS) ON CONFLICT DO NOTHING",
        &digest(json!([run_id, deferral.call.name, deferral.call.arguments])),
        &*journal.account,
        json!(Details { key: key.map(Into::into), deferral })
    )
}

pub(super) async fn find(transaction: &mut Transaction, account: &str, id: &str) -> Result<Row> {
    let query =
        sql!("SELECT * FROM aist_journal_deferred WHERE id = $1 AND account = $2", id, account);
    let unknown =
        || Error::invalid_input(format!("this account has no deferred call `{}`", excerpt(id)));
    transaction.first(&query).await?.ok_or_else(unknown)
}

async fn deny(transaction: &mut Transaction, account: &str, id: &str) -> Result<()> {
    // The new epoch stops an approver that was silent for too long, should it wake.
    let text = format!(
        "UPDATE aist_journal_deferred SET state = 'denied', epoch = epoch + 1, updated_at = NOW_MS
         WHERE id = $1 AND account = $2 AND state = 'undecided' AND NOT {IS_OWNED}"
    );
    transaction.execute(&sql!(text, id, account)).await?;
    match find(transaction, account, id).await?.state {
        State::Denied => Ok(()),
        _ => Err(Error::new(ErrorKind::AlreadyDecided { was_approved: true })),
    }
}
