//! Lists the calls whose outcome nobody knows, and stores what a person finds out about them.

use serde::Serialize;
use serde_json::{Value, json};

use super::database::{LaneName, Row, Transaction};
use super::deferred::{Details, deny_revoked};
use super::handle::Journal;
use super::names::check_text;
use super::ownership::select_owned;
use super::records::{StoredCall, call_key};
use super::states::{call, deferred, run};
use crate::error::{Error, Result};
use crate::task::{Resolution, ToolCall};
use crate::text::excerpt;

/// The SQL for a call of a run that has no result. The index of unknown calls has the same text.
pub(super) const IS_UNKNOWN_CALL: &str =
    "has_started = 1 AND (output IS NULL OR (is_uncertain = 1 AND resolution IS NULL))";
/// The same for an approved call: it has no output, or one that only says that nobody knows.
pub(super) const UNKNOWN_APPROVAL: [&str; 2] =
    ["state = 'started'", "is_uncertain = 1 AND resolution IS NULL"];
/// In this order, SQLite starts from the few calls, and not from all runs.
const CALLS_WITH_RUNS: &str =
    "FROM aist_journal_calls CROSS JOIN aist_journal_runs WHERE id = run_id AND account = $account";

/// A call that started and has no result, so that it may or may not have had its effect.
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

impl Journal {
    /// Every call of the account that is in doubt and has no live owner: after a crash, a cancel, a
    /// timeout or a fault, in a run or in an approval. A call that the model has repeated is listed once.
    /// Those of runs come first, oldest first.
    ///
    /// # Errors
    ///
    /// [`Journal`](crate::ErrorKind::Journal) if the database fails.
    pub async fn unknown_calls(&self) -> Result<Vec<UnknownCall>> {
        let columns = select_owned("aist_journal_calls.*, run_key, owner");
        let of_runs = format!(
            "{columns} {CALLS_WITH_RUNS} AND {IS_UNKNOWN_CALL} ORDER BY created_at + 0, run_id, round, place"
        );
        let approvals = UNKNOWN_APPROVAL.map(|is_unknown| {
            format!(
                "{} FROM aist_journal_deferred WHERE account = $account AND {is_unknown}",
                select_owned("*")
            )
        });
        let [of_runs, approved] =
            self.read().run(of_runs).run(approvals.join(" UNION ALL ")).commit_apart().await?;
        let mut unknown = Vec::new();
        for row in &of_runs {
            if !self.has_live_owner(row)? {
                let call = StoredCall::read(row)
                    .map_or_else(|_| ToolCall::new("", "", json!({})), |stored| stored.call);
                unknown.push(UnknownCall {
                    idempotency_key: call_key(row)?,
                    call,
                    key: row.optional_text("run_key")?,
                });
            }
        }
        for row in &approved {
            if !self.has_live_owner(row)? {
                let Details { key, deferral, .. } = Details::or_stand_in(row);
                unknown.push(UnknownCall {
                    idempotency_key: deferral.idempotency_key,
                    call: deferral.call,
                    key,
                });
            }
        }
        Ok(unknown)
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
        self.index_old_deferred_calls().await?;
        let refuse = |problem: &str| {
            Error::invalid_input(format!(
                "the call `{}` cannot be resolved: {problem}",
                excerpt(idempotency_key)
            ))
        };
        for is_first_try in [true, false] {
            let row = self
                .find_call(idempotency_key)
                .await?
                .ok_or_else(|| refuse("this account has no such call"))?;
            let is_erased = if row.flag("is_approval")? {
                Details::or_stand_in(&row).is_erased
            } else {
                row.flag("is_erased")?
            };
            // A result is the customer's data too.
            let resolution = match resolution.output() {
                Some(_) if is_erased => Resolution::happened(""),
                _ => resolution.clone(),
            };
            let stored =
                json!({ "happened": resolution.output().is_some(), "output": resolution.output() });
            let (earlier, is_unknown): (Value, _) =
                (row.json("resolution")?, row.flag("is_unknown")?);
            // A run can start a call again at once when it hears that it did not happen.
            if earlier == stored && !(is_unknown && is_first_try) {
                return Ok(());
            }
            if !is_unknown {
                let problem = if earlier.is_object() {
                    "it was resolved otherwise already"
                } else {
                    "its outcome is known"
                };
                return Err(refuse(problem));
            }
            if self.has_live_owner(&row)? {
                return Err(refuse("its owner is alive, and may yet store its result"));
            }
            let write = self.transaction(LaneName::Requests).with("resolution", stored.clone());
            if is_first_try && resolve(write, &row, &resolution)?.first_row().await?.is_some() {
                return Ok(());
            }
        }
        Err(refuse("its run has just changed; look at it again"))
    }

    /// A deferred call and a repeat have the idempotency key of an earlier call. Of all that have it, this
    /// gives the one that is in doubt, or else one that a person has resolved.
    async fn find_call(&self, idempotency_key: &str) -> Result<Option<Row>> {
        let columns = |is_unknown: &str, more: &str| {
            select_owned(&format!(
                "id, owner, epoch, owned_until, CASE WHEN {is_unknown} THEN 1 ELSE 0 END AS is_unknown, {more}"
            ))
        };
        let approval = columns(
            &format!("({})", UNKNOWN_APPROVAL.join(") OR (")),
            "1 AS is_approval, resolution, details, run_key",
        );
        let of_run = columns(IS_UNKNOWN_CALL, "0 AS is_approval, is_erased, aist_journal_calls.*");
        let run_id = idempotency_key.rsplitn(3, '-').nth(2);
        let read = self.read().with("call", idempotency_key).with("id", run_id);
        let [approved, mut of_run] = read
            .run(format!("{approval} FROM aist_journal_deferred WHERE account = $account AND idempotency_key = $call"))
            .run(format!("{of_run} {CALLS_WITH_RUNS} AND run_id = $id ORDER BY round DESC, place DESC"))
            .commit_apart()
            .await?;
        of_run.retain(|row| call_key(row).is_ok_and(|key| key == idempotency_key));
        let rank = |row: &Row| {
            let is_resolved = row.json("resolution").is_ok_and(|found: Value| found.is_object());
            (!row.flag("is_unknown").unwrap_or(false), !is_resolved)
        };
        Ok(approved.into_iter().chain(of_run).min_by_key(rank))
    }
}

/// Adds the statements that resolve the call in `row`. They give a row, unless the call has changed.
fn resolve<'a>(
    write: Transaction<'a>,
    row: &Row,
    resolution: &Resolution,
) -> Result<Transaction<'a>> {
    let is_approval = row.flag("is_approval")?;
    let table = if is_approval { deferred::TABLE } else { run::TABLE };
    // This is a takeover, so an owner that was only frozen can no longer store another outcome.
    let write = write
        .with("id", &row.text("id")?)
        .with("epoch", row.number("epoch")?)
        .with("until", row.number("owned_until")?)
        .with("output", json!(resolution.output()))
        .run(format!(
            "UPDATE {table} SET epoch = epoch + 1, updated_at = $now, owner = CASE WHEN owner IS NOT NULL THEN 'nobody' END
             WHERE id = $id AND epoch = $epoch AND owned_until = $until"
        ));
    let is_taken = "id = $id AND epoch = $epoch + 1 AND owned_until = $until";
    let has_happened = resolution.output().is_some();
    if !is_approval {
        let this_call = format!(
            "run_id = $id AND round = $round AND place = $place
             AND EXISTS (SELECT 1 FROM aist_journal_runs WHERE {is_taken}) RETURNING run_id"
        );
        let write = write.with("round", row.number("round")?).with("place", row.number("place")?);
        let found = ", output = $output, resolution = $resolution";
        return Ok(if has_happened {
            write
                .run(call::CONFIRM.apply(found, &this_call))
                .run(call::CONFIRM_LATE.apply(found, &this_call))
        } else {
            write.run(call::REOPEN.apply(", resolution = $resolution", &this_call))
        });
    }
    let is_unknown = format!("{is_taken} AND (({}))", UNKNOWN_APPROVAL.join(") OR ("));
    let transition = if has_happened { deferred::CONFIRM } else { deferred::REOPEN };
    let change = transition
        .apply(", output = $output, is_uncertain = 0, resolution = $resolution", &is_unknown);
    Ok(write.run(change + " RETURNING id").run(deny_revoked("id = $id")))
}
