//! The lease of a run in the journal: how it is granted, whatever it is asked for (invariants 1 and 5).

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::database::{LaneName, Row};
use super::ownership::{Ownership, select_owned};
use super::records::{RUN_COLUMNS, read_ledger, stored_outcome};
use super::run_entries::RunWriter;
use super::slot_queue::QueuePlace;
use super::states::{RunState, run};
use super::subject::{ENDS_KEY, RunSubject, SubjectKind, task_lock};
use super::task_naming::name_task;
use super::watcher::{HAS_FREE_SLOT, IS_ABANDONED, Watcher};
use crate::context::RunContext;
use crate::error::{Cleanup, Error, ErrorKind, KEY_CONFLICT, Result};
use crate::lease::{
    CallPosition, Entry, Grant, KnownTask, Lease, LeaseAnswer, Ledger, Obstacle, OnDefer,
    OwedCancel, TaskState, idempotency_key,
};

/// Version 1 could leave a typed run's later task behind when its key was forgotten.
const DETACH_STALE_TASK: &str = "UPDATE aist_journal_runs SET run_key = NULL
    WHERE account = $account AND run_key = $key AND turn = $turn AND created_at < (
        SELECT created_at FROM aist_journal_runs WHERE account = $account AND run_key = $key AND turn = 0)";

pub(super) struct RunLease {
    writer: RunWriter,
    watcher: Arc<Watcher>,
    /// While the run needs a slot, and the client has a limit.
    place: Option<QueuePlace>,
    /// The id of the subject's record, once it is known to have one.
    record_id: Option<String>,
}

impl RunLease {
    pub(super) fn new(watcher: &Arc<Watcher>, subject: RunSubject, run: &Arc<RunContext>) -> Self {
        let writer = RunWriter::new(Ownership::new(&watcher.journal, run::TABLE, run), subject);
        Self { writer, watcher: Arc::clone(watcher), place: None, record_id: None }
    }

    /// Each step can lose a race with another process, and the next round then sees who won.
    async fn try_to_own(&mut self) -> Result<LeaseAnswer> {
        let is_abandoned = self.writer.subject.kind == SubjectKind::Abandoned;
        loop {
            if self.record_id.is_none()
                && !is_abandoned
                && let Some(answer) = self.begin_or_queue().await?
            {
                return Ok(answer);
            }
            let row = self.find().await?;
            self.record_id = row.as_ref().map(|row| row.text("id")).transpose()?;
            match row {
                Some(row) => {
                    self.place = None;
                    if let Some(answer) = self.join(&row).await? {
                        return Ok(answer);
                    }
                }
                None if is_abandoned => return Ok(LeaseAnswer::Wait(Obstacle::Owner)),
                None => {}
            }
        }
    }

    /// `None` if the subject has a record already.
    async fn begin_or_queue(&mut self) -> Result<Option<LeaseAnswer>> {
        if self.place.is_none() && self.writer.subject.kind == SubjectKind::NewTask {
            self.place = QueuePlace::join(&self.watcher, &self.writer.subject);
        }
        let is_first = self.place.as_ref().is_none_or(QueuePlace::is_first);
        if is_first && let Some(row) = self.begin().await? {
            self.place = None;
            return self.grant(&row, Ledger::default()).map(Some);
        }
        let Some(place) = &mut self.place else { return Ok(None) };
        if !place.store(&self.writer.subject, is_first).await? {
            return Ok(None);
        }
        let abandoned = if is_first { self.watcher.abandoned_runs().await? } else { Vec::new() };
        Ok(Some(LeaseAnswer::Wait(Obstacle::Slot { abandoned: abandoned.into_iter().next() })))
    }

    /// Makes the run's record, unless it has one or no slot is free.
    async fn begin(&mut self) -> Result<Option<Row>> {
        let RunWriter { ownership, subject, .. } = &mut self.writer;
        ownership.prepare_to_own(&subject.id);
        let columns = "id, owner, epoch, takeover_ms, owned_until, turn";
        let values = "$id, $owner, 1, $takeover, $now + $takeover, $turn";
        let mut begin = subject.bind(ownership.transaction(LaneName::Requests));
        let insert = if let (SubjectKind::Resume, Some(uuid)) = (subject.kind, &subject.task_uuid) {
            begin = begin.lock(task_lock(uuid));
            let is_unknown = format!("NOT EXISTS (SELECT 1 {})", subject.record_sql());
            run::RESUME.insert(
                &format!("{columns}, task_uuid"),
                &format!("{values}, $uuid"),
                &is_unknown,
            )
        } else {
            begin = begin.run_if(subject.task_number > 0, DETACH_STALE_TASK);
            run::BEGIN.insert(
                &format!("{columns}, run_key, request_digest"),
                &format!("{values}, {}, $digest", subject.key_sql()),
                &format!(
                    "{} AND NOT EXISTS (SELECT 1 FROM aist_journal_runs WHERE {ENDS_KEY} AND turn < $turn)",
                    if self.place.is_some() { HAS_FREE_SLOT } else { "TRUE" }
                ),
            )
        };
        begin =
            begin.run(insert + " RETURNING state, run_key, task_uuid, epoch, created_at, failure");
        let row = match &self.place {
            Some(place) => place.pass_on_if_begun(begin).first_row().await?,
            None => begin.first_row().await?,
        };
        ownership.settle(row.as_ref())?;
        Ok(row)
    }

    fn find(&self) -> impl Future<Output = Result<Option<Row>>> + use<> {
        let RunWriter { ownership: Ownership { journal, .. }, subject, .. } = &self.writer;
        let columns = format!(
            "{RUN_COLUMNS}, CASE WHEN {IS_ABANDONED} THEN 1 ELSE 0 END AS is_abandoned,
 CASE WHEN owned_until + $abandon_after <= $now THEN 1 ELSE 0 END AS is_overdue"
        );
        let query = format!("{} {}", select_owned(&columns), subject.record_sql());
        subject
            .bind(journal.read())
            .with("abandon_after", journal.abandon_after)
            .run(query)
            .first_row()
    }

    /// Decides by the subject's record. `None` if the record has changed since it was read.
    async fn join(&mut self, row: &Row) -> Result<Option<LeaseAnswer>> {
        let RunWriter { ownership, subject, .. } = &mut self.writer;
        let is_reclaim = subject.kind == SubjectKind::Abandoned;
        if !is_reclaim && (row.flag("is_erased")? || row.flag("is_revoked")?) {
            return Ok(Some(LeaseAnswer::Stored(stored_outcome(row))));
        }
        if subject.task_number > 0
            && usize::try_from(row.number("turn")?) != Ok(subject.task_number)
        {
            let canceled = Error::new(ErrorKind::Cancelled { by_key: true }).with_key_spent(true);
            return Ok(Some(LeaseAnswer::Stored(Err(canceled))));
        }
        if subject.key.is_some() && subject.request_digest != row.optional_text("request_digest")? {
            return Err(Error::invalid_input(KEY_CONFLICT));
        }
        let has_rival = !ownership.owns(row)? && ownership.journal.has_live_owner(row)?;
        let answer = match row.variant("state")? {
            RunState::Finished | RunState::Failed => LeaseAnswer::Stored(stored_outcome(row)),
            _ if has_rival || (is_reclaim && !row.flag("is_abandoned")?) => {
                LeaseAnswer::Wait(Obstacle::Owner)
            }
            RunState::Canceling if !is_reclaim && !ownership.owns(row)? => {
                ownership.run.progress().is_key_spent =
                    subject.key.is_some() && row.optional_text("failure")?.is_some();
                LeaseAnswer::Wait(Obstacle::OwedCancel(row.text("id")?))
            }
            _ if !ownership.take(row).await? => return Ok(None),
            // A reclaim runs no call, and so works even if the calls cannot be read.
            _ if is_reclaim => self.grant(row, Ledger::default())?,
            _ => {
                let calls =
                    "SELECT * FROM aist_journal_calls WHERE run_id = $id ORDER BY round, place";
                let calls = ownership.transaction(LaneName::Reads).run(calls).commit().await?;
                self.grant(row, read_ledger(&calls)?)?
            }
        };
        Ok(Some(answer))
    }

    fn grant(&mut self, row: &Row, ledger: Ledger) -> Result<LeaseAnswer> {
        let task_uuid = row.optional_text("task_uuid")?;
        let task = match task_uuid {
            Some(_) if self.writer.subject.kind == SubjectKind::Resume => TaskState::Unread,
            Some(_) => TaskState::Active,
            None if self.writer.ownership.is_new() => TaskState::Absent,
            None => TaskState::Unnamed,
        };
        let owed_cancel = match row.variant("state")? {
            RunState::Canceling if row.flag("is_overdue")? => OwedCancel::Overdue,
            RunState::Canceling => OwedCancel::Owed,
            _ => OwedCancel::None,
        };
        self.writer.start_with(row, &ledger)?;
        Ok(LeaseAnswer::Granted(Grant {
            task,
            task_uuid,
            key: self.writer.key.clone(),
            owed_cancel,
            on_defer: OnDefer::Store,
            is_for_fallback: false,
            ledger,
        }))
    }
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
        let (journal, subject) = (self.watcher.journal.clone(), self.writer.subject.clone());
        Box::pin(async move {
            subject.key.as_ref()?;
            let query =
                format!("{} {}", select_owned("id, state, task_uuid"), subject.record_sql());
            let row = subject.bind(journal.read()).run(query).first_row().await.ok()??;
            let is_kept = row.variant::<RunState>("state").ok()? == RunState::Active
                && !row.flag("is_owned").ok()?;
            let cleanup = if is_kept { Cleanup::Kept } else { Cleanup::NotNeeded };
            let task = KnownTask { uuid: row.optional_text("task_uuid").ok()?, cleanup };
            (row.text("id").ok()? != subject.id).then_some(task)
        })
    }

    fn name_task<'a>(&'a mut self, uuid: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(name_task(&self.writer, uuid))
    }

    fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        let written = self.writer.write(entry);
        if matches!(entry, Entry::OwnerCheck | Entry::Call { .. } | Entry::CancelOwed) {
            return written;
        }
        let (watcher, left) =
            (Arc::clone(&self.watcher), self.place.as_ref().map(QueuePlace::leave));
        let subject = &self.writer.subject;
        // So that `cancel_run` can tell that this typed run has not ended with its last task.
        let is_unfinished = matches!(entry, Entry::Withdrawn)
            && subject.task_number > 0
            && self.record_id.is_none();
        let noted = is_unfinished.then(|| {
            subject.bind(watcher.journal.transaction(LaneName::Requests)).run(
                "INSERT INTO aist_journal_queue (id, account, run_key, turn, client_id, created_at)
                 VALUES ($new_id || '-left', $account, $key, $turn, '', $now) ON CONFLICT DO NOTHING",
            ).commit()
        });
        Box::pin(async move {
            if let Some(noted) = noted {
                let _ = noted.await;
            }
            let outcome = written.await;
            // A slot may be free now, and others in this client need not wait for the next check.
            watcher.check_now();
            if let Some(left) = left {
                left.await;
            }
            outcome
        })
    }

    fn note_failure(&mut self, error: &Error) {
        self.writer.note_failure(error);
    }

    fn idempotency_key(&self, call: CallPosition) -> String {
        idempotency_key(&self.writer.ownership.row_id, call)
    }
}
