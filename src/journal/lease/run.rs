//! The lease of a run in the journal: how it is granted, whatever it is asked for (invariants 1 and 5).

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::entries::RunWriter;
use super::ownership::Ownership;
use super::subject::{RunSubject, SubjectKind};
use super::task_naming::name_task;
use crate::context::RunContext;
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::journal::database::{Lane, Sql, row, sql};
use crate::journal::names::{has_key, key_lock, task_lock};
use crate::journal::queue::{QueuePlace, Reclaiming, Watcher, note_unfinished_run};
use crate::journal::states::{RunState, run};
use crate::journal::stored::{CallRow, Id, RunRow, read_rounds};
use crate::journal::transitions::{columns, new_row};
use crate::lease::{Entry, Grant, KnownTask, Lease, LeaseAnswer, Obstacle, OwedCancel, TaskState};
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, LedgerRound};

pub(super) struct RunLease {
    writer: RunWriter,
    watcher: Arc<Watcher>,
    /// While the run needs a slot, and the client has a limit.
    place: Option<QueuePlace>,
    /// The id of the subject's record, once it is known to have one that this lease did not make.
    record_id: Option<String>,
    _reclaiming: Option<Reclaiming>,
}

row! {
    struct NewRecord { run_key: Option<String>, task_uuid: Option<String>, epoch: i64, created_at: i64 }
}

impl RunLease {
    pub(super) fn new(watcher: &Arc<Watcher>, subject: RunSubject, run: &Arc<RunContext>) -> Self {
        let is_reclaim = subject.kind == SubjectKind::Abandoned;
        Self {
            _reclaiming: is_reclaim.then(|| Reclaiming::new(watcher, &subject.id)),
            writer: RunWriter::new(Ownership::new(&watcher.journal, run::TABLE, run), subject),
            watcher: Arc::clone(watcher),
            place: None,
            record_id: None,
        }
    }

    /// Each step can lose a race with another process, and the next round then sees who won.
    async fn try_to_own(&mut self) -> Result<LeaseAnswer> {
        let RunSubject { kind, id, key, task_number, .. } = self.writer.subject.clone();
        loop {
            if self.record_id.is_none() && kind != SubjectKind::Abandoned {
                if self.place.is_none() && kind == SubjectKind::NewTask {
                    self.place = QueuePlace::join(&self.watcher, &id, key.clone(), task_number);
                }
                if self.place.as_ref().is_none_or(QueuePlace::is_first) {
                    if let Some(grant) = self.begin().await? {
                        return Ok(LeaseAnswer::Granted(grant));
                    }
                } else if self.place.as_ref().is_some_and(|place| !place.has_waited()) {
                    // The watcher looks for its record, together with those of all who arrive with it.
                    return Ok(LeaseAnswer::Wait(Obstacle::Slot { abandoned: Vec::new() }));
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
                return Ok(LeaseAnswer::Wait(Obstacle::Slot {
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
        let Some(NewRecord { run_key, task_uuid, created_at, .. }) = record else {
            return Ok(None);
        };
        self.place = None;
        self.writer.created_at = created_at;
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
    async fn join(&mut self, row: &RunRow) -> Result<Option<LeaseAnswer>> {
        let RunWriter { ownership, subject, .. } = &mut self.writer;
        let is_reclaim = subject.kind == SubjectKind::Abandoned;
        if !is_reclaim && (row.is_erased || row.is_revoked) {
            return Ok(Some(LeaseAnswer::Stored(row.outcome())));
        }
        // It is the record of a typed run's earlier task, whose key was canceled after it had finished.
        if subject.key.is_some() && usize::try_from(row.task_number) != Ok(subject.task_number) {
            let canceled = Error::new(ErrorKind::Cancelled { by_key: true }).with_key_spent(true);
            return Ok(Some(LeaseAnswer::Stored(Err(canceled))));
        }
        if subject.key.is_some() && subject.request_digest != row.request_digest {
            return Err(Error::key_conflict());
        }
        let is_mine = ownership.owns(&row.holder);
        let answer = match row.state()? {
            RunState::Finished | RunState::Failed => LeaseAnswer::Stored(row.outcome()),
            _ if !is_mine && ownership.journal.has_live_owner(&row.holder) => {
                if is_reclaim {
                    no_longer_abandoned()
                } else {
                    LeaseAnswer::Wait(Obstacle::Owner)
                }
            }
            RunState::Canceling if !is_reclaim && !is_mine => {
                ownership.run.progress().is_key_spent =
                    row.run_key.is_some() && row.failure.is_some();
                LeaseAnswer::Wait(Obstacle::OwedCancel(row.holder.id.clone()))
            }
            _ if !ownership.take(&row.holder, &row.state).await? => return Ok(None),
            _ => LeaseAnswer::Granted(self.take_up(row).await?),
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
        let owed_cancel = match row.state()? {
            RunState::Canceling if row.holder.time_without_owner() >= journal.abandon_after => {
                OwedCancel::Overdue
            }
            RunState::Canceling => OwedCancel::Owed,
            _ => OwedCancel::None,
        };
        self.writer.take_up(row, &rounds);
        Ok(Grant { owed_cancel, rounds, ..self.grant(row.run_key.clone(), row.task_uuid.clone()) })
    }

    fn grant(&self, key: Option<String>, task_uuid: Option<String>) -> Grant {
        let task = match task_uuid {
            Some(_) if self.writer.subject.kind == SubjectKind::Resume => TaskState::Unread,
            Some(_) => TaskState::Active,
            None if self.writer.ownership.is_new() => TaskState::Absent,
            None => TaskState::Unnamed,
        };
        Grant { task, task_uuid, key, ..Grant::default() }
    }
}

/// Someone else has taken the run or has ended it, so a reclaim has nothing to wait for.
fn no_longer_abandoned() -> LeaseAnswer {
    LeaseAnswer::Stored(Err(Error::new(ErrorKind::TakenOver {})))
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

impl Lease for RunLease {
    fn ask(&mut self) -> BoxFuture<'_, Result<LeaseAnswer>> {
        Box::pin(self.try_to_own())
    }

    fn wait(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            match (&mut self.place, &self.record_id) {
                (Some(place), _) => place.wait(&self.writer.ownership.run).await,
                (None, Some(id)) => self.watcher.owner_gone(id).await,
                (None, None) => {}
            }
        })
    }

    fn look_up_task(&self) -> BoxFuture<'static, Option<KnownTask>> {
        let journal = self.watcher.journal.clone();
        let subject = self.writer.subject.clone();
        Box::pin(async move {
            subject.key.as_ref()?;
            let row: RunRow =
                journal.job(Lane::Reads).select(subject.record_sql()).await.ok()?.pop()?;
            let cleanup = match row.state().ok()? {
                RunState::Active => Cleanup::Kept,
                RunState::Canceling => Cleanup::Pending,
                _ => Cleanup::NotNeeded,
            };
            (row.holder.id != subject.id).then_some(KnownTask { uuid: row.task_uuid, cleanup })
        })
    }

    fn name_task<'a>(&'a mut self, uuid: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(name_task(&self.writer, uuid))
    }

    fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        let written = self.writer.write(entry);
        if matches!(entry, Entry::CancelOwed) {
            return written;
        }
        let RunSubject { id, key, task_number, .. } = &self.writer.subject;
        let lacks_a_task =
            matches!(entry, Entry::Withdrawn) && *task_number > 0 && self.record_id.is_none();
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

    fn note_failure(&mut self, error: &Error) {
        self.writer.note_failure(error);
    }
}

impl CallStore for RunLease {
    fn idempotency_key(&self, first_try: CallPosition) -> String {
        first_try.idempotency_key(&self.writer.ownership.row_id)
    }

    fn save(
        &self,
        round: &LedgerRound,
        record: &CallRecord,
        deferral: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        self.writer.save_call(round, record, deferral)
    }

    fn check(&self) -> BoxFuture<'static, Result<()>> {
        let ownership = &self.writer.ownership;
        ownership.write(ownership.job(Lane::Owners), async |_, _| Ok(Ok(())))
    }

    fn is_durable(&self) -> bool {
        true
    }
}
