//! Stores, finds and denies the calls that guards have deferred.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::database::{LaneName, Row, Transaction};
use super::handle::Journal;
use super::names::{check_text, digest};
use super::ownership::{IS_MINE, select_owned};
use super::states::{DeferredState, deferred};
use crate::error::{Error, ErrorKind, Result};
use crate::lease::Deferral;
use crate::task::ToolCall;
use crate::text::excerpt;

/// The new epoch stops an approver of schema version 1, which does not look at the state.
const DENIED: &str = ", epoch = epoch + 1, updated_at = $now";

/// The column `details`.
#[derive(Serialize, Deserialize)]
pub(super) struct Details<D = Deferral> {
    pub(super) key: Option<String>,
    /// Whether only the tool's name and the ids are left.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_erased: bool,
    #[serde(flatten)]
    pub(super) deferral: D,
}

impl Details {
    /// A run can get its key after it has deferred a call, and then only the column has it.
    pub(super) fn read(row: &Row) -> Result<Self> {
        let details: Self = row.json("details")?;
        Ok(Self { key: row.optional_text("run_key")?.or(details.key), ..details })
    }

    pub(super) fn erased(self) -> Self {
        let call = ToolCall::new("", self.deferral.call.name, json!({}));
        let deferral = Deferral { call, message: String::new(), data: None, ..self.deferral };
        Self { key: self.key, is_erased: true, deferral }
    }

    /// A call that cannot be read gets a stand-in whose message says so, and so can still be listed and
    /// denied (invariant 8).
    pub(super) fn or_stand_in(row: &Row) -> Self {
        Self::read(row).unwrap_or_else(|error| Self {
            key: None,
            is_erased: false,
            deferral: Deferral {
                call: ToolCall::new("", "", json!({})),
                message: error.to_string(),
                data: None,
                round: 0,
                task_uuid: String::new(),
                idempotency_key: row.text("id").unwrap_or_default(),
                is_for_fallback: false,
            },
        })
    }
}

impl Journal {
    pub(crate) async fn deny(&self, id: &str, reason: Option<&str>) -> Result<()> {
        check_text("id", id)?;
        let of_id = "id = $id AND account = $account";
        let deny =
            self.transaction(LaneName::Requests).with("id", id).with("reason", json!(reason));
        let deny = deny.run(deferred::DENY.apply(&format!("{DENIED}, denial = $reason"), of_id));
        let row =
            deny.run(format!("SELECT state FROM aist_journal_deferred WHERE {of_id}")).first_row();
        match row.await?.ok_or_else(|| unknown_id(id))?.variant("state")? {
            DeferredState::Denied => Ok(()),
            _ => Err(Error::new(ErrorKind::AlreadyDecided { was_approved: true })),
        }
    }

    pub(super) async fn find_deferred(&self, id: &str) -> Result<Option<Row>> {
        check_text("id", id)?;
        let query =
            select_owned("*") + " FROM aist_journal_deferred WHERE id = $id AND account = $account";
        self.read().with("id", id).run(query).first_row().await
    }

    /// Fills in the columns by which deferred calls are found, where schema version 1 wrote the row.
    pub(super) async fn index_old_deferred_calls(&self) -> Result<()> {
        let unindexed = "SELECT id, details, run_key FROM aist_journal_deferred
            WHERE account = $account AND idempotency_key IS NULL LIMIT 1000";
        let index = |row: &Row| {
            let Details { key, deferral, .. } = Details::or_stand_in(row);
            let write = self.transaction(LaneName::Bulk).with("id", &row.text("id")?);
            let write = write.with("key", key.as_deref()).with("call", &deferral.idempotency_key);
            let index = "UPDATE aist_journal_deferred SET run_key = $key, idempotency_key = $call WHERE id = $id";
            Ok(write.run(index).commit())
        };
        loop {
            let rows = self.read().run(unindexed).commit().await?;
            if rows.is_empty() {
                return Ok(());
            }
            for written in rows.iter().map(index).collect::<Result<Vec<_>>>()? {
                written.await?;
            }
        }
    }
}

pub(super) fn unknown_id(id: &str) -> Error {
    Error::invalid_input(format!("this account has no deferred call `{}`", excerpt(id)))
}

/// The statement that denies the undecided calls that meet `condition`, if their key was canceled.
pub(super) fn deny_revoked(condition: &str) -> String {
    let columns = format!(r#"{DENIED}, denial = '"its run was canceled"'"#);
    deferred::DENY.apply(&columns, &format!("is_revoked = 1 AND {condition}"))
}

/// Adds the call to a write of the run `run_id`. Its id comes from the run and the call, so the same
/// call twice in one run is one entry.
pub(super) fn store_deferral<'a>(
    write: Transaction<'a>,
    run_id: &str,
    key: Option<&str>,
    deferral: &Deferral,
) -> Transaction<'a> {
    let is_live =
        format!("EXISTS (SELECT 1 FROM aist_journal_runs WHERE {IS_MINE} AND is_revoked = 0)");
    write
        .with("deferred_id", &digest(json!([run_id, deferral.call.name, deferral.call.arguments])))
        .with("details", json!(Details { key: key.map(Into::into), is_erased: false, deferral }))
        .with("call", &deferral.idempotency_key)
        .run(deferred::DEFER.insert(
            "id, details, run_key, idempotency_key",
            "$deferred_id, $details, (SELECT run_key FROM aist_journal_runs WHERE id = $id), $call",
            &is_live,
        ))
}
