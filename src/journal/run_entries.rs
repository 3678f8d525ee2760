//! Turns the entries of a run into statements (invariant 2).

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::database::{LaneName, Row, Transaction};
use super::deferred::store_deferral;
use super::failure::Failure;
use super::ownership::{IS_MINE, Ownership};
use super::records::call_column;
use super::states::{call, run};
use super::subject::RunSubject;
use crate::error::{Cleanup, Error, Result};
use crate::lease::{CallChange, CallRecord, Entry, Ledger, LedgerRound, Repeat};

/// Writes an owner's entries to its run's record.
pub(super) struct RunWriter {
    pub(super) ownership: Ownership,
    pub(super) subject: RunSubject,
    /// The record's key, which a resume does not know before it has the record.
    pub(super) key: Option<String>,
    /// When the record was made, by the database's clock.
    pub(super) created_at: i64,
    /// The number of the latest round that is known to be stored.
    stored_round: Arc<AtomicU32>,
    failure: Option<Failure>,
}

impl RunWriter {
    pub(super) fn new(ownership: Ownership, subject: RunSubject) -> Self {
        Self {
            ownership,
            subject,
            key: None,
            created_at: 0,
            stored_round: Arc::default(),
            failure: None,
        }
    }

    /// Takes in the record as it was when the lease was granted.
    pub(super) fn start_with(&mut self, record: &Row, ledger: &Ledger) -> Result<()> {
        (self.key, self.created_at) =
            (record.optional_text("run_key")?, record.number("created_at")?);
        self.failure = record.json("failure").unwrap_or_default();
        self.stored_round = Arc::new(ledger.rounds.last().map_or(0, |round| round.number).into());
        Ok(())
    }

    pub(super) fn note_failure(&mut self, error: &Error) {
        self.failure = Some(Failure::of(error));
    }

    pub(super) fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        let ownership = &self.ownership;
        let last = || ownership.transaction(ownership.lane);
        match entry {
            Entry::OwnerCheck => Box::pin(ownership.commit(ownership.write()).map_ok(drop)),
            Entry::Call { round, index, change } => self.write_call(round, index, change),
            Entry::CancelOwed => {
                let owe = run::OWE_CANCEL.apply(", failure = $failure", IS_MINE);
                let write = ownership.write().with("failure", json!(self.failure)).run(owe);
                Box::pin(ownership.commit(ownership.until_stored(write)).map_ok(drop))
            }
            // A run that has failed stays failed, even if its task then finishes.
            Entry::Finished(task) => ownership.release(
                last()
                    .with("task", json!(task))
                    .run(run::FINISH.apply(
                        ", ended_at = $now, task = $task",
                        &format!("{IS_MINE} AND failure IS NULL"),
                    ))
                    .run(run::FAIL.apply(", ended_at = $now", IS_MINE)),
            ),
            Entry::Failed(Cleanup::Failed) => {
                let failure = json!(self.failure.clone().unwrap_or_default().leaving_task(true));
                let fail = run::FAIL.apply(", ended_at = $now, failure = $failure", IS_MINE);
                ownership.release(last().with("failure", failure).run(fail))
            }
            Entry::Failed(cleanup) => {
                let columns = ", ended_at = $now, was_canceled = $canceled, failure = COALESCE(failure, $failure)";
                let fail = last()
                    .with("canceled", cleanup == Cleanup::Confirmed)
                    .with("failure", json!(self.failure));
                ownership.release(fail.run(run::FAIL.apply(columns, IS_MINE)))
            }
            Entry::Released => ownership.release(last()),
            Entry::CreateLost if self.key.is_some() => {
                let restore = run::RESTORE_LOST_CREATE.insert_unowned(
                    "id, run_key, turn, request_digest, ended_at",
                    "$id, $key, $turn, $digest, $now",
                    "$key IS NOT NULL",
                );
                let write =
                    self.subject.bind(last()).lock(&*ownership.journal.account).run(restore);
                self.end_with_no_task(write, run::LOSE_CREATE.apply(", ended_at = $now", IS_MINE))
            }
            Entry::CreateLost | Entry::LostCreateReported => {
                self.end_with_no_task(last(), run::DISCARD.apply("", IS_MINE))
            }
            // This undoes a request for a lease, so it uses that request's lane and is committed
            // after it.
            Entry::Withdrawn if ownership.is_new() => {
                let undo_resume =
                    run::UNDO_RESUME.apply("", &format!("{IS_MINE} AND run_key IS NULL"));
                let write = ownership.transaction(LaneName::Requests).run(undo_resume);
                self.end_with_no_task(write, run::DISCARD.apply("", IS_MINE))
            }
            Entry::Withdrawn => ownership.give_back(ownership.transaction(LaneName::Requests)),
        }
    }

    /// A record that `cancel_run` has reached is in no state that `usual` changes. It fails instead, so
    /// that its key stays spent.
    fn end_with_no_task(
        &self,
        write: Transaction<'_>,
        usual: String,
    ) -> BoxFuture<'static, Result<()>> {
        let revoked =
            run::FAIL.apply(", ended_at = $now", &format!("{IS_MINE} AND task_uuid IS NULL"));
        self.ownership.release(write.run(usual).run(revoked))
    }

    /// A round is stored whole with the first change to one of its calls, which saves a commit.
    fn write_call(
        &self,
        LedgerRound { number: round, calls, records, .. }: &LedgerRound,
        index: usize,
        change: CallChange<'_>,
    ) -> BoxFuture<'static, Result<()>> {
        let (round, mine) = (*round, format!("FROM aist_journal_runs WHERE {IS_MINE}"));
        let mut write = self.ownership.write().with("round", i64::from(round)).with("place", index);
        if self.stored_round.load(Ordering::Relaxed) < round {
            for (place, (call, record)) in calls.iter().zip(records).enumerate() {
                let column = call_column(call, &CallRecord { repeat: None, ..record.clone() });
                write = write.with(format!("call_{place}"), column).run(format!(
                    "INSERT INTO aist_journal_calls (run_id, round, place, tool_call)
                     SELECT id, $round, {place}, $call_{place} {mine} ON CONFLICT DO NOTHING"
                ));
            }
        }
        let may_write = match change {
            CallChange::Started => format!("EXISTS (SELECT 1 {mine} AND is_revoked = 0)"),
            _ => format!("EXISTS (SELECT 1 {mine})"),
        };
        let this_call =
            format!("run_id = $id AND round = $round AND place = $place AND {may_write}");
        if let (Some(call), Some(record)) = (calls.get(index), records.get(index))
            && let Some(Repeat { previous, .. }) = record.repeat
        {
            let earlier = format!(
                "run_id = $id AND round = $previous_round AND place = $previous AND {may_write}"
            );
            write = write
                .with("repeat", call_column(call, record))
                .with("previous_round", i64::from(previous.round))
                .with("previous", previous.index)
                .run(format!("UPDATE aist_journal_calls SET tool_call = $repeat WHERE {this_call}"))
                .run(call::PASS_DOUBT_ON.apply("", &earlier))
                .run(call::PASS_RESULT_ON.apply("", &earlier));
        }
        let write = match change {
            CallChange::Started => write.run(call::START.apply("", &this_call)),
            CallChange::DidNotHappen => {
                self.ownership.until_stored(write.run(call::UNDO_START.apply("", &this_call)))
            }
            CallChange::Finished(result) => {
                let finish = if result.is_in_doubt { call::LEAVE_IN_DOUBT } else { call::ANSWER };
                write = write.with("output", json!(result.output));
                write = write.run(finish.apply(", output = $output", &this_call));
                // In the same commit, or a crash could leave the call both to the run and to an approver.
                if let Some(deferral) = &result.deferral {
                    write = store_deferral(
                        write,
                        &self.ownership.row_id,
                        self.key.as_deref(),
                        deferral,
                    );
                }
                self.ownership.until_stored(write)
            }
        };
        let stored_round = Arc::clone(&self.stored_round);
        Box::pin(
            self.ownership
                .commit(write)
                .map_ok(move |_| stored_round.store(round, Ordering::Relaxed)),
        )
    }
}
