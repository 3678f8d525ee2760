//! Becoming the owner of a run's record, and letting go of it (invariants 1 and 5).

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::changes::{Change, RunWriter};
use super::subject::{RunSubject, SubjectKind};
use crate::context::{RunContext, StopReason};
use crate::error::{Error, ErrorKind, Result};
use crate::journal::database::{Lane, Sql, row, sql};
use crate::journal::lease_status::LeaseStatus;
use crate::journal::names::{has_key, key_lock, task_lock};
use crate::journal::ownership::Ownership;
use crate::journal::queue::{QueuePlace, Watcher, note_unfinished_run};
use crate::journal::states::{RunState, run};
use crate::journal::stored::{CallRow, Id, RunRow, is_call_in_doubt, read_rounds};
use crate::journal::transitions::{columns, new_row};
use crate::lease::{Grant, TaskState};
use crate::task::Task;

/// A claim on one run's record, for a run or for a reclaim.
pub(super) struct Claim {
    pub(super) writer: RunWriter,
    watcher: Arc<Watcher>,
    /// While the run needs a slot, and the client has a limit.
    pub(super) place: Option<QueuePlace>,
    /// The id of the subject's record, once it is known to have one that this claim did not make.
    record_id: Option<String>,
    pub(super) owed_cancel: OwedCancel,
}

/// The reply to one try at owning a record.
pub(super) enum ClaimAnswer {
    Granted(Grant),
    /// The run has ended, with this outcome.
    Stored(Result<Task>),
    Wait(Obstacle),
}

/// Why a record cannot be owned yet.
pub(super) enum Obstacle {
    /// The record with this id has another owner.
    Owner(String),
    /// No slot is free. Ending any of the `abandoned` runs would free one.
    Slot { abandoned: Vec<String> },
    /// The run with this id has failed, and has its outcome once its task is canceled.
    OwedCancel(String),
}

/// Whether it was decided before this claim that the task is to be canceled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OwedCancel {
    None,
    Owed,
    /// It has been owed for so long that one more refusal ends the run.
    Overdue,
}

row! {
    struct NewRecord { run_key: Option<String>, task_uuid: Option<String>, epoch: i64 }
}

impl Claim {
    pub(super) fn new(
        watcher: &Arc<Watcher>,
        subject: RunSubject,
        context: &Arc<RunContext>,
    ) -> Self {
        Self {
            writer: RunWriter::new(Ownership::new(&watcher.journal, run::TABLE, context), subject),
            watcher: Arc::clone(watcher),
            place: None,
            record_id: None,
            owed_cancel: OwedCancel::None,
        }
    }

    pub(super) fn status(&self) -> &Arc<LeaseStatus> {
        &self.writer.ownership.status
    }

    /// Each step can lose a race with another process, and the next round then sees who won.
    pub(super) async fn try_to_own(&mut self) -> Result<ClaimAnswer> {
        let RunSubject { kind, id, key, task_number, .. } = self.writer.subject.clone();
        loop {
            if self.record_id.is_none() && kind != SubjectKind::Abandoned {
                if self.place.is_none() && kind == SubjectKind::NewTask {
                    self.place = QueuePlace::join(&self.watcher, &id, key.clone(), task_number);
                }
                if self.place.as_ref().is_none_or(QueuePlace::is_first) {
                    if let Some(grant) = self.begin().await? {
                        return Ok(ClaimAnswer::Granted(grant));
                    }
                } else if self.place.as_ref().is_some_and(|place| !place.has_waited()) {
                    // The watcher looks for its record, together with those of all who arrive with it.
                    return Ok(ClaimAnswer::Wait(Obstacle::Slot { abandoned: Vec::new() }));
                }
            }
            let row = self.find().await?;
            self.record_id = row.as_ref().map(|row| row.holder.id.clone());
            if let Some(row) = row {
                self.place = None;
                if let Some(answer) = self.join(&row).await? {
                    return Ok(answer);
                }
            } else if self.is_key_forgotten().await? {
                let hint = "the key was forgotten or pruned between two tasks of this typed run";
                return Err(Error::new(ErrorKind::Erased {}).with_hint(hint));
            } else if let Some(place) = &self.place {
                return Ok(ClaimAnswer::Wait(Obstacle::Slot {
                    abandoned: place.take_abandoned_runs(),
                }));
            } else if kind == SubjectKind::Abandoned {
                return Ok(no_longer_abandoned());
            }
        }
    }

    /// Makes the run's record, unless it has one or no slot is free.
    async fn begin(&mut self) -> Result<Option<Grant>> {
        let RunWriter { ownership, subject, .. } = &mut self.writer;
        let RunSubject { id, task_number, request_digest, .. } = &*subject;
        let mut row = new_row(
            [ownership.claim(id), columns!(id, epoch = 1_i64, turn = task_number)].concat(),
        );
        let has_slot = self.place.as_ref().map_or(sql!("TRUE"), |_| self.watcher.has_free_slot());
        let may_begin = sql!(
            "{has_slot} AND {may_follow} AND NOT EXISTS (SELECT 1 {record})",
            has_slot,
            may_follow = subject.may_follow_sql(),
            record = subject.record_sql()
        );
        let account = Arc::clone(&ownership.journal.account);
        let (lock, insert) =
            if let (SubjectKind::Resume, Some(task_uuid)) = (subject.kind, &subject.task_uuid) {
                row.extend(columns!(task_uuid));
                (Some(task_lock(task_uuid)), run::RESUME.insert(row, &may_begin))
            } else {
                row.extend(columns!(run_key = subject.key_sql(), request_digest));
                (
                    subject.key.as_ref().map(|key| key_lock(&account, key)),
                    run::BEGIN.insert(row, &may_begin),
                )
            };
        let detach = subject
            .key
            .as_ref()
            .filter(|_| *task_number > 0)
            .map(|key| detach_stale_task(key, *task_number));
        let leave_queue = self.place.as_ref().map(QueuePlace::statements_after_begin);

        let begun = ownership.job(Lane::Requests).run(async move |transaction| {
            if let Some(lock) = &lock {
                transaction.lock(lock).await?;
            }
            if let Some(detach) = &detach {
                transaction.execute(detach).await?;
            }
            if leave_queue.is_some() {
                transaction.lock(&account).await?;
            }
            let Some(record) = transaction.change::<NewRecord>(&insert).await?.pop() else {
                return Ok(None);
            };
            for statement in leave_queue.iter().flatten() {
                transaction.execute(statement).await?;
            }
            Ok(Some(record))
        });
        let record = begun.await?;
        ownership.settle(record.as_ref().map(|record| record.epoch));
        let Some(NewRecord { run_key, task_uuid, .. }) = record else {
            return Ok(None);
        };
        self.place = None;
        Ok(Some(self.grant(run_key, task_uuid)))
    }

    async fn is_key_forgotten(&self) -> Result<bool> {
        let subject = &self.writer.subject;
        if subject.task_number == 0 {
            return Ok(false);
        }
        let forgotten = sql!(
            "FROM (SELECT '' AS id) one WHERE NOT {may_follow}",
            may_follow = subject.may_follow_sql()
        );
        Ok(!self.watcher.journal.job(Lane::Reads).select::<Id>(forgotten).await?.is_empty())
    }

    /// A reclaim finds its run only while that is abandoned.
    fn find(&self) -> impl Future<Output = Result<Option<RunRow>>> + use<> {
        let subject = &self.writer.subject;
        let mut record = subject.record_sql();
        if subject.kind == SubjectKind::Abandoned {
            record = sql!(
                "{record} AND {is_abandoned}",
                record,
                is_abandoned = self.watcher.is_abandoned()
            );
        }
        let rows = self.watcher.journal.job(Lane::Reads).select(record);
        async { Ok(rows.await?.pop()) }
    }

    /// Decides by the subject's record. `None` if the record has changed since it was read.
    async fn join(&mut self, row: &RunRow) -> Result<Option<ClaimAnswer>> {
        let RunWriter { ownership, subject, .. } = &mut self.writer;
        let is_reclaim = subject.kind == SubjectKind::Abandoned;
        if !is_reclaim && (row.is_erased || row.is_revoked) {
            return Ok(Some(ClaimAnswer::Stored(row.outcome())));
        }
        // It is the record of a typed run's earlier task, whose key was canceled after it had finished.
        if subject.key.is_some() && usize::try_from(row.task_number) != Ok(subject.task_number) {
            let canceled = Error::new(ErrorKind::Cancelled { by_key: true }).with_key_spent(true);
            return Ok(Some(ClaimAnswer::Stored(Err(canceled))));
        }
        if subject.key.is_some() && subject.request_digest != row.request_digest {
            return Err(Error::key_conflict());
        }
        let is_mine = ownership.owns(&row.holder);
        let answer = match row.state()? {
            RunState::Finished | RunState::Failed => ClaimAnswer::Stored(row.outcome()),
            _ if !is_mine && ownership.journal.has_live_owner(&row.holder) => {
                if is_reclaim {
                    no_longer_abandoned()
                } else {
                    ClaimAnswer::Wait(Obstacle::Owner(row.holder.id.clone()))
                }
            }
            RunState::Canceling if !is_reclaim && !is_mine => {
                if row.run_key.is_some() && row.failure.is_some() {
                    ownership.status.note_key_spent();
                }
                ClaimAnswer::Wait(Obstacle::OwedCancel(row.holder.id.clone()))
            }
            _ if !ownership.take(&row.holder, &row.state).await? => return Ok(None),
            _ => ClaimAnswer::Granted(self.take_up(row).await?),
        };
        Ok(Some(answer))
    }

    /// Goes on with a record that this lease has just taken.
    async fn take_up(&mut self, row: &RunRow) -> Result<Grant> {
        let journal = &self.watcher.journal;
        // A reclaim runs no call, and so works even if the calls cannot be read.
        let rounds = if self.writer.subject.kind == SubjectKind::Abandoned {
            Vec::new()
        } else {
            let calls = sql!(
                "FROM aist_journal_calls WHERE run_id = {id} ORDER BY round, place",
                id = row.holder.id
            );
            read_rounds(&journal.job(Lane::Reads).select::<CallRow>(calls).await?)?
        };
        self.owed_cancel = match row.state()? {
            RunState::Canceling if row.holder.time_without_owner() >= journal.abandon_after => {
                OwedCancel::Overdue
            }
            RunState::Canceling => OwedCancel::Owed,
            _ => OwedCancel::None,
        };
        self.writer.take_up(row, &rounds);
        Ok(Grant { rounds, ..self.grant(row.run_key.clone(), row.task_uuid.clone()) })
    }

    fn grant(&self, key: Option<String>, task_uuid: Option<String>) -> Grant {
        let task = match task_uuid {
            Some(_) if self.writer.subject.kind == SubjectKind::Resume => TaskState::Unread,
            Some(_) => TaskState::Active,
            None if self.writer.ownership.is_new() => TaskState::Absent,
            None => TaskState::Unnamed,
        };
        self.status().set_key(key);
        Grant { task, task_uuid, ..Grant::default() }
    }

    /// The calls in doubt of the record that has given the subject its outcome.
    pub(super) async fn calls_in_doubt(&self) -> Result<Vec<CallRow>> {
        // A typed run can get its outcome from the record of an earlier task, whose calls it has already.
        let calls = sql!(
            "FROM aist_journal_calls WHERE {in_doubt}
             AND run_id = (SELECT id FROM aist_journal_runs WHERE id = {id} AND turn >= {task_number})
             ORDER BY round, place",
            in_doubt = is_call_in_doubt(),
            id = self.record_id,
            task_number = self.writer.subject.task_number,
        );
        self.watcher.journal.job(Lane::Reads).select(calls).await
    }

    /// Records that the task is to be canceled. Returns `false` if it is another owner's by now.
    pub(super) async fn owe_cancel(&self) -> Result<bool> {
        match self.writer.write(Change::CancelOwed).await {
            Err(error) if StopReason::of(&error) == StopReason::TakenOver => Ok(false),
            // Without the journal, nothing shows that another process has not taken the key.
            Err(error) if self.status().is_keyed() => {
                let _ = self.end(Change::Released).await;
                Err(error)
            }
            _ => Ok(true),
        }
    }

    /// Stores the last change, and leaves the queue. That is done whether or not the future is awaited. If
    /// the write fails, the journal stores it later, or the run is taken over as that of a dead process is.
    pub(super) fn end(&self, change: Change<'_>) -> BoxFuture<'static, Result<()>> {
        let written = self.writer.write(change);
        let RunSubject { id, key, task_number, .. } = &self.writer.subject;
        let lacks_a_task =
            matches!(change, Change::Withdrawn) && *task_number > 0 && self.record_id.is_none();
        let noted = key.as_ref().filter(|_| lacks_a_task).map(|key| {
            self.writer.ownership.job(Lane::Requests).execute(note_unfinished_run(
                id,
                key,
                *task_number,
            ))
        });
        let left = self.place.as_ref().map(QueuePlace::leave);
        let watcher = Arc::clone(&self.watcher);
        Box::pin(async move {
            let outcome = written.await;
            // A slot may be free now, and others in this client need not wait for the next check.
            watcher.check_now();
            if let Some(noted) = noted {
                let _ = noted.await;
            }
            if let Some(left) = left {
                left.await;
            }
            outcome
        })
    }
}

/// Someone else has taken the run or has ended it, so a reclaim has nothing to wait for.
fn no_longer_abandoned() -> ClaimAnswer {
    ClaimAnswer::Stored(Err(Error::new(ErrorKind::TakenOver {})))
}

/// Schema version 1 could leave a typed run's later task behind when its key was forgotten.
fn detach_stale_task(key: &str, task_number: usize) -> Sql {
    sql!(
        "UPDATE aist_journal_runs SET run_key = NULL WHERE {has_key} AND turn = {task_number}
         AND created_at < (SELECT created_at FROM aist_journal_runs WHERE {has_key} AND turn = 0)",
        has_key = has_key(key),
        task_number,
    )
}
