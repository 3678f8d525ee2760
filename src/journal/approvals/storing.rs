//! Stores, finds and denies deferred calls.

use serde_json::json;

use crate::error::{Error, ErrorKind, Result};
use crate::journal::database::{Lane, Sql, Transaction, sql};
use crate::journal::handle::Journal;
use crate::journal::names::{check_text, digest, has_key};
use crate::journal::ownership::Ownership;
use crate::journal::states::{DeferredState, deferred};
use crate::journal::stored::{DeferredRow, Details};
use crate::journal::transitions::{columns, new_row};
use crate::text::excerpt;
use crate::tool::Deferral;

impl Journal {
    pub(super) async fn deny(&self, id: &str, reason: Option<&str>) -> Result<()> {
        let has_id = has_id(id)?;
        let denied = self.job(Lane::Requests).run({
            let deny = deny(reason, &has_id);
            async move |transaction| {
                transaction.execute(&deny).await?;
                transaction
                    .select::<DeferredRow>(&sql!(
                        "FROM aist_journal_deferred WHERE {has_id}",
                        has_id
                    ))
                    .await
            }
        });
        match denied.await?.pop().ok_or_else(|| unknown_id(id))?.state()? {
            DeferredState::Denied => Ok(()),
            _ => Err(Error::new(ErrorKind::AlreadyDecided { was_approved: true })),
        }
    }

    pub(super) async fn find_deferred(&self, id: &str) -> Result<Option<DeferredRow>> {
        let by_id = sql!("FROM aist_journal_deferred WHERE {has_id}", has_id = has_id(id)?);
        Ok(self.job(Lane::Reads).select(by_id).await?.pop())
    }

    /// Fills in the columns by which deferred calls are found, where schema version 1 wrote the row.
    pub(in crate::journal) async fn index_old_deferred_calls(&self) -> Result<()> {
        let unindexed = sql!("FROM aist_journal_deferred WHERE idempotency_key IS NULL LIMIT 1000");
        loop {
            let rows: Vec<DeferredRow> = self.job(Lane::Reads).select(unindexed.clone()).await?;
            if rows.is_empty() {
                return Ok(());
            }
            for row in rows {
                let Details { key, deferral, .. } = row.details_or_stand_in();
                let index = sql!(
                    "UPDATE aist_journal_deferred SET run_key = {key}, idempotency_key = {call} WHERE id = {id}",
                    key,
                    call = deferral.idempotency_key,
                    id = row.holder.id,
                );
                self.job(Lane::Requests).execute(index).await?;
            }
        }
    }
}

fn has_id(id: &str) -> Result<Sql> {
    check_text("id", id)?;
    Ok(sql!("id = {id} AND account = {account}", id))
}

pub(super) fn unknown_id(id: &str) -> Error {
    Error::invalid_input(format!("this account has no deferred call `{}`", excerpt(id)))
}

fn deny(reason: Option<&str>, condition: &Sql) -> Sql {
    let columns = columns!(denial = json!(reason), updated_at = sql!("{now}"));
    deferred::DENY.apply(columns, condition)
}

/// The statement that denies the undecided calls that meet `condition`, if their key was canceled.
pub(in crate::journal) fn deny_if_revoked(condition: &Sql) -> Sql {
    deny(Some("its run was canceled"), &sql!("is_revoked = 1 AND {condition}", condition))
}

/// Denies the key's undecided calls, and keeps those that have started from starting again.
pub(in crate::journal) async fn revoke_deferred(
    transaction: &mut Transaction,
    key: &str,
) -> sqlx::Result<()> {
    let has_key = has_key(key);
    transaction
        .execute(&sql!("UPDATE aist_journal_deferred SET is_revoked = 1 WHERE {has_key}", has_key))
        .await?;
    transaction.execute(&deny_if_revoked(&has_key)).await.map(drop)
}

/// The statement that stores a call of the run that `ownership` holds. Its id comes from the run and the
/// call, so the same call twice in one run is one entry.
pub(in crate::journal) fn store_deferral(ownership: &Ownership, deferral: &Deferral) -> Sql {
    let run_id = &ownership.row_id;
    let key = ownership.status.key();
    let row = columns!(
        id = digest(json!([run_id, deferral.call.name, deferral.call.arguments])),
        details = json!(Details { key, is_erased: false, deferral: deferral.clone() }),
        run_key = sql!("(SELECT run_key FROM aist_journal_runs WHERE id = {run_id})", run_id),
        idempotency_key = deferral.idempotency_key,
    );
    let is_live = sql!(
        "EXISTS (SELECT 1 FROM aist_journal_runs WHERE id = {run_id} AND is_revoked = 0)",
        run_id
    );
    deferred::DEFER.insert(new_row(row), &is_live)
}
