//! The work that follows a run that ended early. It goes on in the background.

use std::mem;
use std::sync::Arc;

use tokio::sync::watch;

use super::RunOptions;
use super::cancel::{cancel_and_confirm, entry_after_cancel};
use super::disposal::{Disposal, TaskState, disposal};
use super::owned_task::Holdings;
use crate::client::Client;
use crate::error::{Cleanup, Error, ErrorKind};
use crate::event::Event;
use crate::ledger::Entry;
use crate::run_context::RunContext;
use crate::stop::StopReason;

/// Reports its outcome when it is dropped, so also when the runtime shuts down under it.
pub(super) struct CleanupJob {
    client: Client,
    context: Arc<RunContext>,
    options: Arc<RunOptions>,
    held: Holdings,
    reason: StopReason,
    outcome: watch::Sender<Cleanup>,
    /// Why the create or the cancel failed.
    failure: Option<Error>,
    is_silent: bool,
}

impl CleanupJob {
    pub(super) fn new(
        client: Client,
        context: Arc<RunContext>,
        options: Arc<RunOptions>,
        held: Holdings,
        reason: StopReason,
    ) -> (Self, watch::Receiver<Cleanup>) {
        let (outcome, progress) = watch::channel(Cleanup::Pending);
        let is_silent = held.state == TaskState::Absent;
        let job =
            Self { client, context, options, held, reason, outcome, failure: None, is_silent };
        job.update_outcome();
        (job, progress)
    }

    pub(super) async fn run(mut self, cancel_reason: &str) {
        self.failure = self.held.finish_create().await.err();
        self.update_outcome();
        let uuid = self.context.progress().task_uuid.clone().unwrap_or_default();
        if self.held.is_unannounced {
            let _ = self.held.write(Entry::TaskCreated { uuid: &uuid }).await;
            if self.disposal() == Disposal::Keep {
                // The hook is where the application saves the uuid of a task that it may resume.
                let _ = self.options.announce_created(&self.context, &uuid).await;
            }
        }
        let last_entry = match (self.held.state, self.disposal()) {
            (TaskState::Active, Disposal::Cancel) => self.cancel(&uuid, cancel_reason).await,
            (TaskState::Active, _) => Entry::Released,
            (TaskState::Unnamed, _) if self.reason == StopReason::Dropped => Entry::CreateLost,
            (TaskState::Unnamed, _) => {
                // Told first, so that a crash in between cannot hide a task that may exist.
                self.report();
                Entry::Discarded
            }
            _ => Entry::Discarded,
        };
        // If the journal misses this, the run is taken over as that of a dead process is.
        let _ = self.held.write(last_entry).await;
    }

    async fn cancel(&mut self, uuid: &str, reason: &str) -> Entry<'static> {
        let canceled = match self.held.write(Entry::CancelOwed).await {
            Err(error) if StopReason::of(&error) == StopReason::TakenOver => Ok(Cleanup::NotNeeded),
            // Without the journal, nothing shows that another process has not taken the key.
            Err(error) if self.held.is_keyed() => Err(error),
            _ => cancel_and_confirm(&self.client, &self.context, &self.options, uuid, reason).await,
        };
        self.outcome.send_replace(*canceled.as_ref().unwrap_or(&Cleanup::Failed));
        let entry = entry_after_cancel(&canceled);
        self.failure = canceled.err();
        entry
    }

    fn disposal(&self) -> Disposal {
        disposal(
            self.reason,
            self.held.state,
            self.options.keep_task_on_error,
            self.held.is_keyed(),
        )
    }

    /// Sets the outcome to where things stand before any cancel.
    fn update_outcome(&self) {
        self.outcome.send_replace(match self.disposal() {
            _ if self.held.create.is_some() => Cleanup::Pending,
            Disposal::NothingToDo => Cleanup::NotNeeded,
            Disposal::Keep => Cleanup::Kept,
            Disposal::Cancel if self.held.state == TaskState::Unnamed => Cleanup::Failed,
            Disposal::Cancel => Cleanup::Pending,
        });
    }

    /// Sends the one event of this clean-up.
    fn report(&mut self) {
        if mem::replace(&mut self.is_silent, true) {
            return;
        }
        let (outcome, cause) = match *self.outcome.borrow() {
            Cleanup::Pending => (Cleanup::Failed, Some("the runtime shut down first".into())),
            Cleanup::Failed => (Cleanup::Failed, self.failure.as_ref().map(Error::to_string)),
            outcome => (outcome, None),
        };
        self.outcome.send_replace(outcome);
        let uuid = self.context.progress().task_uuid.clone();
        if outcome == Cleanup::Failed {
            let status = self.failure.as_ref().and_then(Error::status);
            tracing::warn!(uuid, status, "a task was not canceled, and may hold a slot");
        }
        self.context.emit(|origin| Event::Cleanup { origin, uuid, outcome, cause });
    }
}

impl Drop for CleanupJob {
    fn drop(&mut self) {
        self.report();
    }
}

/// Fixed texts, because an error's own can hold what the service must not see.
pub(super) fn cancel_reason(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Handler { .. } | ErrorKind::OutcomeUnknown { .. } => {
            "a tool handler failed in the client"
        }
        ErrorKind::MissingToolHandler { .. } => "the client has no handler for a tool",
        ErrorKind::MaxRounds { .. } => "the client's round limit was reached",
        ErrorKind::Timeout { .. } => "the client's timeout passed",
        ErrorKind::Cancelled { .. } => "the client cancelled the run",
        _ => "the run failed in the client",
    }
}
