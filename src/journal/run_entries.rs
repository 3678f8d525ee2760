//! Turns the entries of a run into statements (invariant 2).

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::database::{LaneName, Row, Transaction};
use super::deferred::store_deferral;
use super::failure::Failure;
use super::ownership::{IS_MINE, Ownership};
use super::states::run;
use super::subject::RunSubject;
use crate::error::{Error, Result};
use crate::lease::{CallChange, Entry, Ledger};
use crate::task::ToolCall;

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
    failure: Value,
}

impl RunWriter {
    pub(super) fn new(ownership: Ownership, subject: RunSubject) -> Self {
        Self {
            ownership,
            subject,
            key: None,
            created_at: 0,
            stored_round: Arc::default(),
            failure: Value::Null,
        }
    }

    /// Takes in the record as it was when the lease was granted.
    pub(super) fn start_with(&mut self, record: &Row, ledger: &Ledger) -> Result<()> {
        (self.key, self.created_at) =
            (record.optional_text("run_key")?, record.number("created_at")?);
        self.stored_round = Arc::new(ledger.rounds.last().map_or(0, |round| round.number).into());
        Ok(())
    }

    pub(super) fn note_failure(&mut self, error: &Error) {
        self.failure = json!(Failure::of(error));
    }

    pub(super) fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        let ownership = &self.ownership;
        let last = || ownership.transaction(ownership.lane);
        match entry {
            Entry::OwnerCheck => Box::pin(ownership.commit(ownership.write()).map_ok(drop)),
            Entry::Call { round, calls, index, change } => {
                self.write_call(round, calls, index, change)
            }
            Entry::CancelOwed => {
                let owe = run::OWE_CANCEL.apply(", failure = $failure", IS_MINE);
                let write = ownership.write().with("failure", self.failure.clone()).run(owe);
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
            Entry::Failed { was_canceled } => {
                let columns = ", ended_at = $now, was_canceled = $canceled, failure = COALESCE(failure, $failure)";
                let fail =
                    last().with("canceled", was_canceled).with("failure", self.failure.clone());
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
        round: u32,
        calls: &[ToolCall],
        index: usize,
        change: CallChange<'_>,
    ) -> BoxFuture<'static, Result<()>> {
        let mine = format!("FROM aist_journal_runs WHERE {IS_MINE}");
        let mut write = self.ownership.write().with("round", i64::from(round)).with("place", index);
        let is_unstored = self.stored_round.load(Ordering::Relaxed) < round;
        if is_unstored && !matches!(change, CallChange::NeverStarted) {
            for (place, call) in calls.iter().enumerate() {
                let starts = place == index && matches!(change, CallChange::Started);
                let has_started = if starts { "1 - is_revoked" } else { "0" };
                write = write.with(format!("call_{place}"), json!(call)).run(format!(
                    "INSERT INTO aist_journal_calls (run_id, round, place, tool_call, has_started)
                     SELECT id, $round, {place}, $call_{place}, {has_started} {mine}
                     ON CONFLICT (run_id, round, place) DO UPDATE SET has_started = 1 WHERE excluded.has_started = 1"
                ));
            }
        }
        let set = |columns: &str, condition: &str| {
            format!(
                "UPDATE aist_journal_calls SET {columns}
                 WHERE run_id = $id AND round = $round AND place = $place AND EXISTS (SELECT 1 {mine} {condition})"
            )
        };
        let write = match change {
            CallChange::Started if is_unstored => write,
            CallChange::Started => write.run(set("has_started = 1", "AND is_revoked = 0")),
            CallChange::NeverStarted => {
                self.ownership.until_stored(write.run(set("has_started = 0", "")))
            }
            CallChange::Finished(result) => {
                write = write.with("output", json!(result.output));
                // What a person found about an earlier try says nothing of this one.
                let doubt =
                    if result.is_uncertain { ", is_uncertain = 1, resolution = NULL" } else { "" };
                write = write.run(set(&format!("output = $output{doubt}"), ""));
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
