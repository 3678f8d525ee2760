//! How a run begins on a client that has a journal: it waits for a slot or for another owner, and
//! then starts, takes over, or gives a stored outcome.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use tokio::time::sleep;

use super::disposal::TaskState;
use super::lifecycle::{Question, Run, Start};
use super::owned_task::Holdings;
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::event::Event;
use crate::journal::{Admission, Gate, Grant, Place, RunState, Subject};
use crate::ledger::Entry;
use crate::task::Task;

/// The pause after an abandoned task could not be canceled.
const CANCEL_RETRY_DELAY: Duration = Duration::from_secs(1);

impl Run<'_> {
    pub(super) async fn create_through(&self, gate: &Gate, question: Question) -> Result<Task> {
        let subject =
            Subject::new_run(self.options.key.as_deref(), &question.request, question.turn)?;
        let start = self.start_for(question)?;
        let Grant { record, state, task_uuid, ledger, is_new } =
            match self.admit(gate, &subject).await? {
                Continue(grant) => grant,
                Break(stored) => return Ok(stored),
            };
        if state != RunState::Active && !is_new {
            record.write(Entry::Discarded).await?;
            return Err(Error::new(ErrorKind::CreateLost {}).after_unclear_create());
        }
        self.context.progress().task_uuid.clone_from(&task_uuid);
        let (start, state) = match &task_uuid {
            Some(uuid) => (Start::TakeOver(uuid), TaskState::Active),
            None => (start, TaskState::Absent),
        };
        self.supervise(
            start,
            Holdings { state, record: Some(record), ..Holdings::default() },
            ledger,
        )
        .await
    }

    pub(super) async fn resume_through(&self, gate: &Gate, uuid: &str) -> Result<Task> {
        let admitted = self.admit(gate, &Subject::task(uuid)?).await.map_err(|error| {
            match error.task_uuid() {
                Some(_) => error,
                None => error.about_task(uuid).with_cleanup(Cleanup::Kept),
            }
        });
        let Grant { record, ledger, is_new, .. } = match admitted? {
            Continue(grant) => grant,
            Break(stored) => return Ok(stored),
        };
        let state = if is_new { TaskState::Unread } else { TaskState::Active };
        self.supervise(
            Start::Resume(uuid),
            Holdings { state, record: Some(record), ..Holdings::default() },
            ledger,
        )
        .await
    }

    /// Waits until this process owns the run, or the run has finished.
    async fn admit(&self, gate: &Gate, subject: &Subject) -> Result<ControlFlow<Task, Grant>> {
        let (mut place, mut is_queued) = (gate.join_queue(subject), false);
        loop {
            let entering = gate.enter(subject, place.is_first(), self.context);
            let admission = if is_queued {
                self.context.while_queued(entering).await?
            } else {
                self.wait(entering).await
            };
            match admission? {
                Admission::Granted(grant) if grant.state != RunState::Canceling => {
                    return Ok(Continue(grant));
                }
                // The run has failed, and gives that outcome once its cancel has been made up for.
                Admission::Granted(grant) => {
                    self.wait(self.client.end_abandoned(grant, self.options)).await?;
                }
                Admission::Over(outcome) => return outcome.map(Break),
                Admission::Owned { id, task_uuid } => {
                    drop(place);
                    let waited = self
                        .wait(async {
                            gate.owner_gone(&id).await;
                            Ok(())
                        })
                        .await;
                    waited.map_err(|error| match &task_uuid {
                        Some(uuid) => error.about_task(uuid),
                        None => error.after_unclear_create(),
                    })?;
                    place = gate.join_queue(subject);
                }
                Admission::NoSlot { abandoned } => {
                    let waiting =
                        self.wait_for_slot(gate, subject, &mut place, abandoned, &mut is_queued);
                    self.context.while_queued(waiting).await?;
                }
            }
        }
    }

    async fn wait_for_slot(
        &self,
        gate: &Gate,
        subject: &Subject,
        place: &mut Place<'_>,
        abandoned: Option<String>,
        is_queued: &mut bool,
    ) {
        if let Some(id) = abandoned {
            if self.client.cancel_abandoned_run(gate, &id, self.options).await.is_ok() {
                return;
            }
            sleep(CANCEL_RETRY_DELAY).await;
        }
        let on_full = || {
            if !std::mem::replace(is_queued, true) {
                self.context.emit(|origin| Event::Queued { origin });
            }
        };
        gate.chance_to_enter(subject, place, on_full).await;
    }
}
