//! Tells the caller and the listener how the clean-up of a run went.

use std::mem;
use std::sync::Arc;

use tokio::sync::watch;

use super::state::Run;
use crate::context::{Event, RunContext, StopReason};
use crate::error::{Cleanup, Error};
use crate::lease::TaskState;

/// Sends its event when it is dropped, so also when the runtime shuts down under the clean-up.
pub(super) struct CleanupReport {
    context: Arc<RunContext>,
    outcome: watch::Sender<Cleanup>,
    /// Why the create or the cancel failed.
    failure: Option<Error>,
    is_event_due: bool,
}

impl CleanupReport {
    pub(super) fn new(run: &Run, reason: StopReason) -> (Self, watch::Receiver<Cleanup>) {
        let (outcome, progress) = watch::channel(match run.create {
            Some(_) => Cleanup::Pending,
            None => run.ending(reason).cleanup(),
        });
        let is_event_due = !matches!(run.task, TaskState::Absent | TaskState::Ended);
        (Self { context: Arc::clone(&run.context), outcome, failure: None, is_event_due }, progress)
    }

    pub(super) fn update(&mut self, outcome: Cleanup, failure: Option<Error>) {
        self.outcome.send_replace(outcome);
        self.failure = failure.or(self.failure.take());
    }

    /// Sends the one event of this clean-up.
    pub(super) fn send(&mut self) {
        if !mem::take(&mut self.is_event_due) {
            return;
        }
        let (outcome, cause) = match *self.outcome.borrow() {
            Cleanup::Pending => (Cleanup::Failed, Some("the runtime shut down first".into())),
            Cleanup::Failed => (Cleanup::Failed, self.failure.as_ref().map(Error::to_string)),
            outcome => (outcome, None),
        };
        self.outcome.send_replace(outcome);
        let uuid = self.context.task_uuid();
        if outcome == Cleanup::Failed {
            let status = self.failure.as_ref().and_then(Error::status);
            tracing::warn!(uuid, status, "a task was not canceled, and may hold a slot");
        }
        self.context.emit(|origin| Event::Cleanup { origin, uuid, outcome, cause });
    }
}

impl Drop for CleanupReport {
    fn drop(&mut self) {
        self.send();
    }
}
