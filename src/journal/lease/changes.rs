//! Turns the changes to a run into statements (invariant 2).

use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::BoxFuture;
use serde_json::json;

use super::calls::write_call;
use super::subject::RunSubject;
use crate::error::{Cleanup, Error, Result};
use crate::journal::database::{Sql, sql};
use crate::journal::ownership::Ownership;
use crate::journal::states::{RunState, Transition, run};
use crate::journal::stored::{RunFailure, RunRow, from_json};
use crate::journal::transitions::{Columns, columns, unowned_row};
use crate::task::Task;
use crate::tool::{CallRecord, Deferral, LedgerRound};

/// One change to a run's record. All but the first end the lease.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    /// The task is to be canceled, by this process or the next.
    CancelOwed,
    /// The task has ended by itself.
    Finished(&'a Task),
    /// The run has failed on a read, and its task has turned out to have ended by itself.
    Recovered(&'a Task),
    /// The run has no result that it can use, and this is what became of its task.
    Failed(Cleanup),
    /// The task stays as it is, for the next owner.
    Released,
    /// A create may have made a task, and no caller has been told.
    CreateLost,
    /// A caller is told that a create may have made a task, so the key is free again.
    LostCreateReported,
    /// The lease did nothing, so everything is put back as it was.
    Withdrawn,
}

/// Writes an owner's changes to its run's record.
pub(super) struct RunWriter {
    pub(super) ownership: Ownership,
    pub(super) subject: RunSubject,
    /// The number of the latest round that was sent to the database.
    sent_round: AtomicU32,
    failure: Option<RunFailure>,
}

impl RunWriter {
    pub(super) fn new(ownership: Ownership, subject: RunSubject) -> Self {
        Self { ownership, subject, sent_round: AtomicU32::new(0), failure: None }
    }

    /// Takes in a record that an earlier owner has written.
    pub(super) fn take_up(&mut self, record: &RunRow, rounds: &[LedgerRound]) {
        self.sent_round = rounds.last().map_or(0, |round| round.number).into();
        self.failure = from_json(record.failure.as_deref()).unwrap_or_default();
    }

    pub(super) fn note_failure(&mut self, error: &Error) {
        self.failure = Some(RunFailure::of(error));
    }

    pub(super) fn save_call(
        &self,
        round: &LedgerRound,
        record: &CallRecord,
        deferral: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        let is_new_round = self.sent_round.swap(round.number, Ordering::Relaxed) < round.number;
        write_call(&self.ownership, is_new_round.then_some(round), record, deferral)
    }

    pub(super) fn write(&self, change: Change<'_>) -> BoxFuture<'static, Result<()>> {
        let ownership = &self.ownership;
        match change {
            Change::CancelOwed => {
                let owe = run::OWE_CANCEL
                    .apply(columns!(failure = json!(self.failure)), &ownership.is_mine());

                ownership.write(ownership.job_until_stored(), async move |transaction, _| {
                    transaction.execute(&owe).await?;
                    Ok(Ok(()))
                })
            }
            // A run that has failed stays failed, even if its task then finishes.
            Change::Finished(task) => ownership.release(vec![
                self.ending(run::FINISH, columns!(task = json!(task)), "failure IS NULL"),
                self.ending(run::FAIL, columns!(), "TRUE"),
            ]),
            Change::Recovered(task) => ownership.release(vec![
                self.ending(
                    run::FINISH,
                    columns!(task = json!(task), failure = sql!("NULL")),
                    "is_revoked = 0",
                ),
                self.ending(run::FAIL, columns!(), "TRUE"),
            ]),
            Change::Failed(cleanup) => {
                let failure = if cleanup == Cleanup::Failed {
                    sql!(
                        "{given_up}",
                        given_up =
                            json!(self.failure.clone().unwrap_or_default().leaving_task(true))
                    )
                } else {
                    sql!("COALESCE(failure, {own})", own = json!(self.failure))
                };
                let columns = columns!(failure, was_canceled = cleanup == Cleanup::Confirmed);
                ownership.release(vec![self.ending(run::FAIL, columns, "TRUE")])
            }
            Change::Released => ownership.release(Vec::new()),
            Change::CreateLost if ownership.status.is_keyed() => {
                let RunSubject { key, task_number, request_digest, .. } = &self.subject;
                let row = columns!(
                    id = ownership.row_id,
                    run_key = key,
                    turn = task_number,
                    request_digest
                );
                let restore = run::RESTORE_LOST_CREATE.insert(unowned_row(row), &sql!("TRUE"));
                self.end_with_no_task(vec![
                    self.ending(run::LOSE_CREATE, columns!(), "TRUE"),
                    restore,
                ])
            }
            Change::CreateLost | Change::LostCreateReported => {
                self.end_with_no_task(vec![self.ending(run::DISCARD, columns!(), "TRUE")])
            }
            Change::Withdrawn if ownership.is_new() => self.end_with_no_task(vec![
                self.ending(run::DISCARD, columns!(), "TRUE"),
                self.ending(run::UNDO_RESUME, columns!(), "run_key IS NULL"),
            ]),
            Change::Withdrawn => ownership.give_back(),
        }
    }

    /// The statement that makes a last transition, if `condition` holds too.
    fn ending(
        &self,
        transition: Transition<RunState>,
        columns: Columns,
        condition: &'static str,
    ) -> Sql {
        let condition = sql!(
            "{is_mine} AND {more}",
            is_mine = self.ownership.is_mine(),
            more = Sql::text(condition)
        );
        transition.apply(Ownership::releasing(columns), &condition)
    }

    /// A record that `cancel_run` has reached is in no state that the `usual` statements change. It fails
    /// instead, so that its key stays spent.
    fn end_with_no_task(&self, mut usual: Vec<Sql>) -> BoxFuture<'static, Result<()>> {
        usual.push(self.ending(run::FAIL, columns!(), "task_uuid IS NULL"));
        self.ownership.release(usual)
    }
}
