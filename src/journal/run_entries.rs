//! Turns the entries of a run into statements (invariant 2).

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::database::{LaneName, Transaction};
use super::deferred::store_deferral;
use super::failure::Failure;
use super::ownership::{IS_MINE, Ownership, commit_as_owner};
use super::states::run;
use super::subject::{RunSubject, task_lock};
use crate::error::{Error, ErrorKind, Result};
use crate::lease::{CallChange, Entry, Ledger};
use crate::task::ToolCall;

/// The columns and the values of a record that is made with no owner.
const UNOWNED: (&str, &str) = ("epoch, takeover_ms, owned_until", "0, 0, $now");

pub(super) struct RunWriter {
    pub(super) ownership: Ownership,
    pub(super) subject: RunSubject,
    /// The record's key, which a resume does not know before it has the record.
    pub(super) key: Option<String>,
    /// The number of the latest round that is known to be stored.
    stored_round: Arc<AtomicU32>,
    failure: Value,
}

impl RunWriter {
    pub(super) fn new(ownership: Ownership, subject: RunSubject) -> Self {
        Self { ownership, subject, key: None, stored_round: Arc::default(), failure: Value::Null }
    }

    pub(super) fn start_with(&mut self, key: Option<String>, ledger: &Ledger) {
        let round = ledger.rounds.last().map_or(0, |round| round.number);
        (self.key, self.stored_round) = (key, Arc::new(round.into()));
    }

    pub(super) fn note_failure(&mut self, error: &Error) {
        self.failure = json!(Failure::of(error));
    }

    /// Gives the task its one record (invariant 1), in one of three ways.
    pub(super) fn name_task(&self, uuid: &str) -> impl Future<Output = Result<bool>> + use<> {
        let of_task = "FROM aist_journal_runs WHERE account = $account AND task_uuid = $uuid";
        let is_unknown = format!("NOT EXISTS (SELECT 1 {of_task})");
        let (id, stray_id) =
            (self.ownership.row_id.clone(), format!("{}-stray", self.ownership.row_id));
        let write =
            self.subject.bind(self.ownership.write()).with("uuid", uuid).lock(task_lock(uuid));
        // Usually, this run's record gets the uuid.
        let write = write.run(
            run::NAME_TASK.apply(", task_uuid = $uuid", &format!("{IS_MINE} AND {is_unknown}")),
        );
        // If a resume has made a record first, that one gets this run's key.
        let write = write.run(run::DISCARD.apply("", IS_MINE)).run_if(
            self.key.is_some(),
            "UPDATE aist_journal_runs SET run_key = $key, turn = $turn, request_digest = $digest
             WHERE account = $account AND task_uuid = $uuid AND run_key IS NULL AND state <> 'canceling'
                 AND NOT EXISTS (SELECT 1 FROM aist_journal_runs
                     WHERE account = $account AND run_key = $key AND turn = $turn)",
        );
        // If the run was taken over, its new owner knows nothing of this task, so a cancel is owed.
        let write = write.with("stray_id", &stray_id).run(run::RECORD_STRAY_TASK.insert(
            &format!("id, turn, task_uuid, {}", UNOWNED.0),
            &format!("$stray_id, 0, $uuid, {}", UNOWNED.1),
            &is_unknown,
        ));
        let results =
            self.ownership.until_stored(write.run(format!("SELECT id {of_task}"))).commit_each();
        async move {
            let results = results.await?;
            let was_owner = results.first().is_some_and(|rows| !rows.is_empty());
            let record = results.last().and_then(|rows| rows.first()).map(|row| row.text("id"));
            match record.transpose()? {
                Some(record) if record == id && was_owner => Ok(true),
                Some(record) if record != id && record != stray_id => Ok(false),
                _ => Err(Error::new(ErrorKind::TakenOver {})),
            }
        }
    }

    pub(super) fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        let ownership = &self.ownership;
        let last = || ownership.transaction(LaneName::Owners);
        match entry {
            Entry::OwnerCheck => Box::pin(commit_as_owner(ownership.write()).map_ok(drop)),
            Entry::Call { round, calls, index, change } => {
                self.write_call(round, calls, index, change)
            }
            Entry::CancelOwed => {
                let owe = run::OWE_CANCEL.apply(", failure = $failure", IS_MINE);
                let write = ownership.write().with("failure", self.failure.clone()).run(owe);
                Box::pin(commit_as_owner(ownership.until_stored(write)).map_ok(drop))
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
                ownership.release(self.store_lost_create(last()))
            }
            Entry::CreateLost | Entry::LostCreateReported => {
                ownership.release(last().run(run::DISCARD.apply("", IS_MINE)))
            }
            // In the lane of the request that it takes back, so that it cannot overtake that.
            Entry::Withdrawn => ownership.give_back(
                ownership
                    .transaction(LaneName::Requests)
                    .run_if(ownership.is_new(), run::DISCARD.apply("", IS_MINE))
                    .run_if(
                        ownership.is_new(),
                        run::UNDO_RESUME.apply("", &format!("{IS_MINE} AND run_key IS NULL")),
                    ),
            ),
        }
    }

    fn store_lost_create<'a>(&self, write: Transaction<'a>) -> Transaction<'a> {
        let restore = run::RESTORE_LOST_CREATE.insert(
            &format!("id, run_key, turn, request_digest, ended_at, {}", UNOWNED.0),
            &format!("$id, $key, $turn, $digest, $now, {}", UNOWNED.1),
            "TRUE",
        );
        let write =
            self.subject.bind(write).run(run::LOSE_CREATE.apply(", ended_at = $now", IS_MINE));
        write.run_if(self.subject.key.is_some(), restore)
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
                write = write.with(format!("call_{place}"), json!(call)).run(format!(
                    "INSERT INTO aist_journal_calls (run_id, round, place, tool_call)
                     SELECT id, $round, {place}, $call_{place} {mine} ON CONFLICT DO NOTHING"
                ));
            }
        }
        let set = |columns| {
            format!(
                "UPDATE aist_journal_calls SET {columns}
                 WHERE run_id = $id AND round = $round AND place = $place AND EXISTS (SELECT 1 {mine})"
            )
        };
        let write = match change {
            CallChange::Started => write.run(set("has_started = 1")),
            CallChange::NeverStarted => {
                self.ownership.until_stored(write.run(set("has_started = 0")))
            }
            CallChange::Finished(result) => {
                write = write
                    .with("output", json!(result.output))
                    .with("uncertain", result.is_uncertain);
                write = write.run(set("output = $output, is_uncertain = $uncertain"));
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
            commit_as_owner(write).map_ok(move |_| stored_round.store(round, Ordering::Relaxed)),
        )
    }
}
