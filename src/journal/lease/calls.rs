//! Stores how far the calls of a run have come (invariants 2 and 9).

use futures_util::future::BoxFuture;
use serde_json::json;

use crate::error::Result;
use crate::journal::approvals::store_deferral;
use crate::journal::database::{Lane, Sql, sql, unusable};
use crate::journal::ownership::Ownership;
use crate::journal::states::call;
use crate::journal::stored::{call_column, is_call_at};
use crate::journal::transitions::columns;
use crate::tool::{CallRecord, Deferral, LedgerRound, Stage};

/// Stores `record`. If its round is new, all of that is stored with it, which saves a commit.
pub(super) fn write_call(
    ownership: &Ownership,
    new_round: Option<&LedgerRound>,
    record: &CallRecord,
    deferral: Option<&Deferral>,
) -> BoxFuture<'static, Result<()>> {
    let run_id = &ownership.row_id;
    let is_this_call = is_call_at(run_id, record.position);
    let is_start = record.stage == Stage::Started;
    let inserts = new_round.map(|round| insert_round(run_id, round, record)).unwrap_or_default();
    let mut consequences = take_over_from_previous(run_id, record);
    // In the same commit, or a crash could leave the call both to the run and to an approver.
    consequences.extend(deferral.map(|deferral| store_deferral(ownership, deferral)));
    let update = match &record.stage {
        Stage::Started if new_round.is_some() => None,
        Stage::Started => Some(call::START.apply(columns!(), &is_this_call)),
        Stage::Waiting => Some(call::UNDO_START.apply(columns!(), &is_this_call)),
        Stage::InDoubt(output) => {
            Some(call::LEAVE_IN_DOUBT.apply(columns!(output = json!(output)), &is_this_call))
        }
        Stage::Answered(output) | Stage::Deferred(output) => {
            Some(call::ANSWER.apply(columns!(output = json!(output)), &is_this_call))
        }
    };
    let job = if is_start { ownership.job(Lane::Owners) } else { ownership.job_until_stored() };
    ownership.write(job, async move |transaction, run| {
        // Nothing starts after `cancel_run`, which the run learns from this write.
        if is_start && run.is_revoked {
            return Ok(Ok(()));
        }
        for insert in &inserts {
            transaction.execute(insert).await?;
        }
        if let Some(update) = &update
            && transaction.execute(update).await? == 0
        {
            return Ok(Err(unusable("the write that had the call's round has failed")));
        }
        for statement in &consequences {
            transaction.execute(statement).await?;
        }
        Ok(Ok(()))
    })
}

fn insert_round(run_id: &str, round: &LedgerRound, saved: &CallRecord) -> Vec<Sql> {
    let insert = |record: &CallRecord| {
        let is_starting = record.position == saved.position && saved.stage == Stage::Started;
        let store = if is_starting { call::STORE_STARTED } else { call::STORE };
        // A link is stored only with its own call, in the commit that closes the earlier one.
        let tool_call = call_column(&CallRecord { repeat: None, ..record.clone() });
        let row = columns!(run_id, round = round.number, place = record.position.index, tool_call);
        store.insert(row, &sql!("TRUE"))
    };
    round.records.iter().map(insert).collect()
}

/// If the call is a repeat, the statements that let it take the place of the call that it repeats.
fn take_over_from_previous(run_id: &str, record: &CallRecord) -> Vec<Sql> {
    let Some(repeat) = record.repeat else { return Vec::new() };
    let is_previous = is_call_at(run_id, repeat.previous);
    vec![
        sql!(
            "UPDATE aist_journal_calls SET tool_call = {tool_call} WHERE {is_this_call}",
            tool_call = call_column(record),
            is_this_call = is_call_at(run_id, record.position),
        ),
        call::PASS_DOUBT_ON.apply(columns!(), &is_previous),
        call::PASS_RESULT_ON.apply(columns!(), &is_previous),
    ]
}
