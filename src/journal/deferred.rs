//! Stores, lists and denies the calls that guards have deferred.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::database::{LaneName, Row, Transaction};
use super::handle::Journal;
use super::names::digest;
use super::ownership::{IS_MINE, select_owned};
use super::states::{DeferredState, deferred};
use crate::error::{Error, ErrorKind, Result};
use crate::lease::Deferral;
use crate::task::ToolCall;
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

/// The column `details`.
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
        let undecided =
            "SELECT * FROM aist_journal_deferred WHERE account = $account AND state = 'undecided'
            ORDER BY created_at, id";
        self.read().run(undecided).commit().await?.iter().map(DeferredCall::read).collect()
    }

    pub(crate) async fn deny(&self, id: &str) -> Result<()> {
        self.find_deferred(id).await?;
        // The new epoch stops an approver of schema version 1, which does not look at the state.
        let deny = deferred::DENY.apply(", epoch = epoch + 1, updated_at = $now", "id = $id");
        let write = self.transaction(LaneName::Requests).with("id", id).run(deny);
        let row =
            write.run("SELECT state FROM aist_journal_deferred WHERE id = $id").first_row().await?;
        match row.ok_or_else(|| unknown_id(id))?.variant("state")? {
            DeferredState::Denied => Ok(()),
            _ => Err(Error::new(ErrorKind::AlreadyDecided { was_approved: true })),
        }
    }

    pub(super) async fn find_deferred(&self, id: &str) -> Result<Row> {
        if id.contains('\0') {
            return Err(unknown_id(id));
        }
        let query =
            select_owned("*") + " FROM aist_journal_deferred WHERE id = $id AND account = $account";
        self.read().with("id", id).run(query).first_row().await?.ok_or_else(|| unknown_id(id))
    }
}

fn unknown_id(id: &str) -> Error {
    Error::invalid_input(format!("this account has no deferred call `{}`", excerpt(id)))
}

impl DeferredCall {
    /// A call that cannot be read is listed all the same, so that it can be denied (invariant 8).
    fn read(row: &Row) -> Result<Self> {
        let Details { key, deferral } = row.json("details").unwrap_or_else(|error| Details {
            key: None,
            deferral: Deferral {
                call: ToolCall::new("", "", json!({})),
                message: error.to_string(),
                round: 0,
                task_uuid: String::new(),
                idempotency_key: String::new(),
            },
        });
        let Deferral { call, task_uuid, message, .. } = deferral;
        Ok(Self {
            id: row.text("id")?,
            call,
            key,
            task_uuid,
            message,
            deferred_at: row.time("created_at")?,
        })
    }
}

/// Adds the call to a write of the run `run_id`. Its id comes from the run and the call, so the same
/// call twice in one run is one entry.
pub(super) fn store_deferral<'a>(
    write: Transaction<'a>,
    run_id: &str,
    key: Option<&str>,
    deferral: &Deferral,
) -> Transaction<'a> {
    let is_owner = format!("EXISTS (SELECT 1 FROM aist_journal_runs WHERE {IS_MINE})");
    write
        .with("deferred_id", &digest(json!([run_id, deferral.call.name, deferral.call.arguments])))
        .with("details", json!(Details { key: key.map(Into::into), deferral }))
        .run(deferred::DEFER.insert("id, details", "$deferred_id, $details", &is_owner))
}
