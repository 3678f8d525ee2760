//! Cancels a task, and finds out what a refusal means.

use tokio::time::{Instant, sleep};

use super::grace::Streak;
use super::options::RunOptions;
use crate::client::Client;
use crate::context::RunContext;
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::task::{Task, TaskStatus};

/// What became of a task that was to be canceled.
pub(super) enum Fate {
    Canceled,
    /// It had ended by itself.
    Ended(Box<Task>),
    /// The service does not know it, or it cannot be read.
    Gone,
}

impl Fate {
    pub(super) fn cleanup(&self) -> Cleanup {
        if matches!(self, Self::Canceled) { Cleanup::Confirmed } else { Cleanup::NotNeeded }
    }
}

/// Cancels the task, and gives what became of it. A refusal can mean that the task ended by itself,
/// that an attempt whose reply was lost canceled it, or that the service does not know it. Reads
/// tell which, once they outlast the grace.
pub(super) async fn cancel_and_confirm(
    client: &Client,
    context: &RunContext,
    options: &RunOptions,
    uuid: &str,
    reason: &str,
) -> Result<Fate> {
    let mut streak = Streak::new();
    let mut earlier_refusal: Option<Error> = None;
    loop {
        // A new task may not be found at first, so a 404 is tried again.
        let refusal = match earlier_refusal.take().filter(|refusal| refusal.status() != Some(404)) {
            Some(refusal) => refusal,
            None => match client.cancel(uuid, reason, context).await {
                Ok(()) => return Ok(Fate::Canceled),
                Err(refusal) if is_refusal(&refusal) => refusal,
                Err(error) => return Err(error),
            },
        };
        let is_gone = match client.read(&client.routes_of(uuid)?, context).await {
            Ok(task) if task.status == TaskStatus::CANCELED => return Ok(Fate::Canceled),
            Ok(task) if task.status.is_terminal() => return Ok(Fate::Ended(task.into())),
            Err(error) if error.is_not_found() || refusal.status() == Some(410) => true,
            _ if refusal.is_unauthorized() => return Err(refusal),
            Ok(_) => false,
            // The task cannot be read, so the refusal is taken as the sign that it has ended.
            Err(error) if is_unreadable(&error) => return Ok(Fate::Gone),
            Err(_) => return Err(refusal),
        };
        if streak.confirms((), Instant::now().into_std(), options.grace) {
            return if is_gone { Ok(Fate::Gone) } else { Err(refusal) };
        }
        earlier_refusal = Some(refusal);
        sleep(options.grace.gap(options.poll_interval)).await;
    }
}

/// Whether the service has answered, and neither time nor a new token is likely to change its answer.
pub(super) fn is_refusal(error: &Error) -> bool {
    !error.is_transient() && !matches!(error.status(), None | Some(401))
}

fn is_unreadable(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::ReplyTooLarge { .. } | ErrorKind::Decode { .. })
        && !error.is_transient()
}

/// What the service is told. The texts are fixed, because an error's own can hold what the service
/// must not see.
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
