//! Lists the calls whose outcome nobody knows, and stores what a person finds out about them.

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::journal::approvals::deny_if_revoked;
use crate::journal::database::{Lane, Sql, Transaction, row, sql};
use crate::journal::handle::Journal;
use crate::journal::names::check_text;
use crate::journal::states::{DeferredState, call, deferred, run};
use crate::journal::stored::{CallRow, DeferredRow, Details, Holder, from_json, is_call_in_doubt};
use crate::journal::transitions::{Stored, columns};
use crate::task::{Resolution, ToolCall};
use crate::text::excerpt;

/// A call that started and has no result, so that it may or may not have had its effect.
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UnknownCall {
    /// What its handler was given, and what names it to [`Journal::resolve_call`].
    pub idempotency_key: String,
    /// The call. After an erasure it has only its name, and if it cannot be read, not even that.
    pub call: ToolCall,
    /// The key of its run, if that has one.
    pub key: Option<String>,
}

row! {
    /// A call with what is needed of its run.
    struct CallOfRun { call: CallRow, holder: Holder, run_key: Option<String>, is_erased: bool }
}

/// A call that a person may resolve.
enum Found {
    OfRun(CallOfRun),
    Approved(DeferredRow),
}

impl Journal {
    /// Every call of the account that is in doubt and has no live owner: after a crash, a cancel, a
    /// timeout or a fault, in a run or in an approval. A call that the model has repeated is listed once.
    /// Those of runs come first, oldest first.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn unknown_calls(&self) -> Result<Vec<UnknownCall>> {
        let of_runs = calls_of_runs(&sql!(
            "{in_doubt} ORDER BY created_at + 0, run_id, round, place",
            in_doubt = is_call_in_doubt()
        ));
        // As two queries, so that each has its index.
        let approved = sql!(
            "FROM aist_journal_deferred WHERE id IN (
                 SELECT id FROM aist_journal_deferred WHERE account = {account} AND state = 'started' UNION
                 SELECT id FROM aist_journal_deferred WHERE account = {account} AND is_uncertain = 1 AND resolution IS NULL
             ) ORDER BY created_at, id"
        );
        let mut found = self.find_calls(of_runs, approved).await?;
        found.retain(|call| !self.has_live_owner(call.holder()));
        Ok(found.into_iter().map(Found::into_unknown_call).collect())
    }

    /// Records what became of one of the [unknown calls](Self::unknown_calls). The same resolution a
    /// second time does nothing.
    ///
    /// A run whose task is still active goes on with it at its key's next use: the model gets the result,
    /// or the handler runs. An approved call that did not happen is undecided again, or denied if its
    /// key was canceled.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), with nothing changed, if there is no such call,
    /// its outcome is known or was resolved otherwise, or its owner is alive.
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn resolve_call(&self, idempotency_key: &str, resolution: Resolution) -> Result<()> {
        check_text("idempotency key", idempotency_key)?;
        let refuse = |problem: &str| {
            Error::invalid_input(format!(
                "the call `{}` cannot be resolved: {problem}",
                excerpt(idempotency_key)
            ))
        };
        for is_first_try in [true, false] {
            let found = self
                .find_call(idempotency_key)
                .await?
                .ok_or_else(|| refuse("this account has no such call"))?;
            // A result is the customer's data too.
            let resolution = match resolution.output() {
                Some(_) if found.is_erased() => Resolution::happened(""),
                _ => resolution.clone(),
            };
            let earlier = found.resolution();
            // A run can start a call again at once when it hears that it did not happen.
            if earlier == Some(stored_form(&resolution)) && !(found.is_in_doubt() && is_first_try) {
                return Ok(());
            }
            if !found.is_in_doubt() {
                return Err(refuse(if earlier.is_some() {
                    "it was resolved otherwise already"
                } else {
                    "its outcome is known"
                }));
            }
            if self.has_live_owner(found.holder()) {
                return Err(refuse("its owner is alive, and may yet store its result"));
            }
            if is_first_try && self.store_resolution(&found, &resolution).await? {
                return Ok(());
            }
        }
        Err(refuse("its run has just changed; look at it again"))
    }

    async fn find_calls(&self, of_runs: Sql, approved: Sql) -> Result<Vec<Found>> {
        self.job(Lane::Reads)
            .run(async move |transaction| select_calls(transaction, &of_runs, &approved).await)
            .await
    }

    /// A deferred call and a repeat have the idempotency key of an earlier call. Of all that have it, this
    /// returns the one that is in doubt, or else the last that a person has resolved.
    async fn find_call(&self, idempotency_key: &str) -> Result<Option<Found>> {
        let run_id = idempotency_key.rsplitn(3, '-').nth(2).unwrap_or_default();
        let of_run = calls_of_runs(&sql!("run_id = {run_id} ORDER BY round, place", run_id));
        let approved = sql!(
            "FROM aist_journal_deferred WHERE account = {account} AND idempotency_key = {idempotency_key}",
            idempotency_key
        );
        let mut found = self.find_calls(of_run, approved).await?;
        found.retain(|found| match found {
            Found::OfRun(row) => row.call.idempotency_key() == idempotency_key,
            Found::Approved(_) => true,
        });
        Ok(found
            .into_iter()
            .max_by_key(|found| (found.is_in_doubt(), found.resolution().is_some())))
    }

    /// Returns `false` if the call's run or approval has changed since it was read.
    async fn store_resolution(&self, found: &Found, resolution: &Resolution) -> Result<bool> {
        let Holder { id, epoch, owned_until, .. } = found.holder();
        let (table, statements) = match found {
            Found::OfRun(row) => (run::TABLE, resolve_in_run(&row.call, resolution)),
            Found::Approved(_) => (deferred::TABLE, resolve_approval(id, resolution)),
        };
        // This is a takeover, so an owner that was only frozen can no longer store another outcome.
        let take = sql!(
            "UPDATE {table} SET epoch = epoch + 1, updated_at = {now}, owner = CASE WHEN owner IS NOT NULL THEN 'nobody' END
             WHERE id = {id} AND epoch = {epoch} AND owned_until = {owned_until}",
            table = Sql::text(table), id, epoch, owned_until,
        );
        let stored = self.job(Lane::Requests).run(async move |transaction| {
            let is_unchanged = transaction.execute(&take).await? == 1;
            for statement in statements.iter().filter(|_| is_unchanged) {
                transaction.execute(statement).await?;
            }
            Ok(is_unchanged)
        });
        stored.await
    }
}

impl Found {
    fn holder(&self) -> &Holder {
        match self {
            Self::OfRun(row) => &row.holder,
            Self::Approved(row) => &row.holder,
        }
    }

    fn is_in_doubt(&self) -> bool {
        match self {
            Self::OfRun(row) => row.call.is_in_doubt,
            Self::Approved(row) => row.is_in_doubt,
        }
    }

    fn is_erased(&self) -> bool {
        match self {
            Self::OfRun(row) => row.is_erased,
            Self::Approved(row) => row.details_or_stand_in().is_erased,
        }
    }

    /// What a person has found, in its [stored form](stored_form).
    fn resolution(&self) -> Option<Value> {
        let column = match self {
            Self::OfRun(row) => &row.call.resolution,
            Self::Approved(row) => &row.resolution,
        };
        from_json(column.as_deref()).ok().filter(Value::is_object)
    }

    fn into_unknown_call(self) -> UnknownCall {
        match self {
            Self::OfRun(CallOfRun { call, run_key, .. }) => UnknownCall {
                idempotency_key: call.idempotency_key(),
                call: call.call_or_stand_in(),
                key: run_key,
            },
            Self::Approved(row) => {
                let Details { key, deferral, .. } = row.details_or_stand_in();
                UnknownCall { idempotency_key: deferral.idempotency_key, call: deferral.call, key }
            }
        }
    }
}

async fn select_calls(
    transaction: &mut Transaction,
    of_runs: &Sql,
    approved: &Sql,
) -> sqlx::Result<Vec<Found>> {
    let of_runs = transaction.select(of_runs).await?.into_iter().map(Found::OfRun);
    let approved = transaction.select(approved).await?.into_iter().map(Found::Approved);
    Ok(of_runs.chain(approved).collect())
}

/// One of the key's calls that is in doubt, whether or not it has an owner.
pub(super) async fn call_in_doubt_of(
    transaction: &mut Transaction,
    has_key: &Sql,
) -> sqlx::Result<Option<UnknownCall>> {
    let of_runs =
        calls_of_runs(&sql!("{has_key} AND {in_doubt}", has_key, in_doubt = is_call_in_doubt()));
    let approved = sql!(
        "FROM aist_journal_deferred WHERE {has_key} AND {in_doubt}",
        has_key,
        in_doubt = DeferredState::Started.condition()
    );
    Ok(select_calls(transaction, &of_runs, &approved).await?.pop().map(Found::into_unknown_call))
}

/// In this order, SQLite starts from the few calls, and not from all runs.
fn calls_of_runs(condition: &Sql) -> Sql {
    sql!(
        "FROM aist_journal_calls CROSS JOIN aist_journal_runs WHERE id = run_id AND account = {account} AND {condition}",
        condition
    )
}

fn stored_form(resolution: &Resolution) -> Value {
    json!({ "happened": resolution.output().is_some(), "output": resolution.output() })
}

fn resolve_in_run(row: &CallRow, finding: &Resolution) -> Vec<Sql> {
    let resolution = stored_form(finding);
    let is_this_row = row.is_this_row();
    match finding.output() {
        Some(output) => [call::CONFIRM, call::CONFIRM_LATE]
            .map(|confirm| {
                confirm.apply(columns!(resolution, output = json!(output)), &is_this_row)
            })
            .into(),
        None => vec![call::REOPEN.apply(columns!(resolution), &is_this_row)],
    }
}

fn resolve_approval(id: &str, finding: &Resolution) -> Vec<Sql> {
    let resolution = stored_form(finding);
    let has_id = sql!("id = {id}", id);
    match finding.output() {
        Some(output) => {
            vec![deferred::CONFIRM.apply(columns!(resolution, output = json!(output)), &has_id)]
        }
        None => {
            vec![deferred::REOPEN.apply(columns!(resolution), &has_id), deny_if_revoked(&has_id)]
        }
    }
}
