//! Cancels the task of a run that ended early.

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::client::Client;
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::event::Event;
use crate::task::TaskStatus;

/// What a run has on the server.
pub(super) enum Hold {
    Nothing,
    /// A create is under way, and gives the uuid.
    Creating(BoxFuture<'static, Result<String>>),
    /// A create may have made a task, but its reply was lost.
    Lost,
    /// A task to resume, which may not be the caller's at all.
    Unread(String),
    Active(String),
}

impl Hold {
    /// Can be dropped and called again: the create goes on where it was.
    pub(super) async fn finish_create(&mut self) -> Result<()> {
        let Self::Creating(create) = self else {
            return Ok(());
        };
        match create.await {
            Ok(uuid) => *self = Self::Active(uuid),
            Err(error) => {
                *self = if error.may_have_created_task() { Self::Lost } else { Self::Nothing };
                return Err(error);
            }
        }
        Ok(())
    }

    pub(super) fn uuid(&self) -> Option<&str> {
        match self {
            Self::Unread(uuid) | Self::Active(uuid) => Some(uuid),
            Self::Nothing | Self::Creating(_) | Self::Lost => None,
        }
    }

    /// Where clean-up stands before any cancel was sent.
    pub(super) fn report(&self, keep: bool) -> Report {
        let cleanup = match self {
            Self::Nothing => Cleanup::NotNeeded,
            Self::Unread(_) => Cleanup::Kept,
            _ if keep => Cleanup::Kept,
            Self::Lost => Cleanup::Failed,
            Self::Creating(_) | Self::Active(_) => Cleanup::Pending,
        };
        Report { uuid: self.uuid().map(Into::into), cleanup }
    }
}

#[derive(Clone)]
pub(super) struct Report {
    uuid: Option<String>,
    pub(super) cleanup: Cleanup,
}

impl Report {
    pub(super) fn add_to(&self, error: Error) -> Error {
        let error = error.with_cleanup(self.cleanup);
        match &self.uuid {
            Some(uuid) => error.about_task(uuid),
            None if self.cleanup == Cleanup::NotNeeded => error,
            None => error.after_unclear_create(),
        }
    }

    pub(super) fn announce(&self, client: &Client, failure: Option<&Error>) {
        if self.cleanup == Cleanup::Failed {
            let status = failure.and_then(Error::status);
            tracing::warn!(
                uuid = self.uuid,
                status,
                "a task was not canceled, and may hold a slot"
            );
        }
        client.observer().events.emit(|| Event::Cleanup {
            uuid: self.uuid.clone(),
            outcome: self.cleanup,
            cause: failure.map(Error::to_string),
        });
    }
}

/// Fixed texts, because an error's own can hold what the service must not see.
pub(super) fn reason_for(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Handler { .. } => "a tool handler failed in the client",
        ErrorKind::MissingToolHandler { .. } => "the client has no handler for a tool",
        ErrorKind::MaxRounds { .. } => "the client's round limit was reached",
        ErrorKind::Timeout { .. } => "the client's timeout passed",
        ErrorKind::Cancelled { .. } => "the client cancelled the run",
        _ => "the run failed in the client",
    }
}

/// `progress` learns the uuid as soon as a create in flight gives it.
pub(super) async fn clean_up(
    client: &Client,
    mut hold: Hold,
    reason: &str,
    progress: &watch::Sender<Report>,
) -> Report {
    let mut failure = hold.finish_create().await.err();
    let mut report = hold.report(false);
    if let Some(uuid) = hold.uuid() {
        progress.send_replace(report.clone());
        (report.cleanup, failure) = match cancel(client, uuid, reason).await {
            Ok(cleanup) => (cleanup, None),
            Err(error) => (Cleanup::Failed, Some(error)),
        };
    }
    report.announce(client, failure.as_ref().filter(|_| report.cleanup == Cleanup::Failed));
    report
}

async fn cancel(client: &Client, uuid: &str, reason: &str) -> Result<Cleanup> {
    let refusal = match client.cancel_task(uuid, reason).await {
        Ok(()) => return Ok(Cleanup::Confirmed),
        Err(error) if error.is_transient() || matches!(error.status(), None | Some(401)) => {
            return Err(error);
        }
        Err(error) => error,
    };
    // The task may have ended by itself, or by an attempt whose reply was lost.
    match client.get_task(uuid).await.map(|task| task.status) {
        Ok(TaskStatus::CANCELED) => Ok(Cleanup::Confirmed),
        Ok(status) if status.is_terminal() => Ok(Cleanup::NotNeeded),
        _ => Err(refusal),
    }
}
