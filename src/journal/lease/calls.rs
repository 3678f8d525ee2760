//! Stores how far the calls of a run have come (invariants 2 and 9).

use futures_util::future::BoxFuture;
use serde_json::json;

use super::ownership::Ownership;
use crate::error::Result;
use crate::journal::approvals::store_deferral;
use crate::journal::database::{Lane, Sql, sql, unusable};
use crate::journal::states::call;
use crate::journal::stored::{call_column, is_call_at};
use crate::journal::transitions::columns;
use crate::lease::{CallChange, CallPosition, LedgerRound};

/// Stores a change to the call at `index`. A new round is stored whole with it, which saves a commit.
pub(super) fn write_call(
    ownership: &Ownership,
    round: &LedgerRound,
    is_new_round: bool,
    index: usize,
    change: CallChange<'_>,
) -> BoxFuture<'static, Result<()>> {
    let run_id = &ownership.row_id;
    let is_this_call = is_call_at(run_id, CallPosition { round: round.number, index });
    let is_start = matches!(change, CallChange::Started);
    let inserts = if is_new_round {
        insert_round(run_id, round, is_start.then_some(index))
    } else {
        Vec::new()
    };
    let mut consequences = take_over_from_previous(run_id, round, index);
    let update = match change {
        CallChange::Started if is_new_round => None,
        CallChange::Started => Some(call::START.apply(columns!(), &is_this_call)),
        CallChange::DidNotHappen => Some(call::UNDO_START.apply(columns!(), &is_this_call)),
        CallChange::Finished(result) => {
            // In the same commit, or a crash could leave the call both to the run and to an approver.
            consequences.extend(
                result.deferral.as_ref().map(|deferral| store_deferral(ownership, deferral)),
            );
            let finish = if result.is_in_doubt { call::LEAVE_IN_DOUBT } else { call::ANSWER };
            Some(finish.apply(columns!(output = json!(result.output)), &is_this_call))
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

fn insert_round(run_id: &str, round: &LedgerRound, starting: Option<usize>) -> Vec<Sql> {
    let mut inserts = Vec::new();
    for (index, (call, record)) in round.calls.iter().zip(&round.records).enumerate() {
        let store = if starting == Some(index) { call::STORE_STARTED } else { call::STORE };
        let tool_call = call_column(call, record.tool.clone(), None);
        let row = columns!(run_id, round = round.number, place = index, tool_call);
        inserts.push(store.insert(row, &sql!("TRUE")));
    }
    inserts
}

/// If the call is a repeat, the statements that let it take the place of the call that it repeats.
fn take_over_from_previous(run_id: &str, round: &LedgerRound, index: usize) -> Vec<Sql> {
    let Some((call, record)) = round.calls.get(index).zip(round.records.get(index)) else {
        return Vec::new();
    };
    let Some(repeat) = record.repeat else { return Vec::new() };
    let is_previous = is_call_at(run_id, repeat.previous);
    vec![
        sql!(
            "UPDATE aist_journal_calls SET tool_call = {tool_call} WHERE {is_this_call}",
            tool_call = call_column(call, record.tool.clone(), Some(repeat)),
            is_this_call = is_call_at(run_id, CallPosition { round: round.number, index }),
        ),
        call::PASS_DOUBT_ON.apply(columns!(), &is_previous),
        call::PASS_RESULT_ON.apply(columns!(), &is_previous),
    ]
}
