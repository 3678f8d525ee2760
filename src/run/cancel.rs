//! Cancels a task, and finds out what a refusal means.

use tokio::time::{Instant, sleep};

use super::RunOptions;
use super::grace::Streak;
use crate::client::Client;
use crate::error::{Cleanup, Error, Result};
use crate::ledger::Entry;
use crate::run_context::RunContext;
use crate::task::TaskStatus;

/// A refusal can mean that the task ended by itself, that an attempt whose reply was lost canceled
/// it, or that the service does not know it. Reads tell which, once they outlast the grace.
pub(super) async fn cancel_and_confirm(
    client: &Client,
    context: &RunContext,
    options: &RunOptions,
    uuid: &str,
    reason: &str,
) -> Result<Cleanup> {
    let is_not_found = |error: &Error| error.status() == Some(404);
    let (mut streak, mut earlier_refusal) = (Streak::new(), None);
    loop {
        // A new task may not be found at first, so a 404 is tried again.
        let refusal = match earlier_refusal.take().filter(|refusal| !is_not_found(refusal)) {
            Some(refusal) => refusal,
            None => match client.cancel(uuid, reason, context).await {
                Ok(()) => return Ok(Cleanup::Confirmed),
                Err(error)
                    if error.is_transient() || matches!(error.status(), None | Some(401)) =>
                {
                    return Err(error);
                }
                Err(refusal) => refusal,
            },
        };
        let is_gone =
            match client.read(&client.routes_of(uuid)?, context).await.map(|task| task.status) {
                Ok(TaskStatus::CANCELED) => return Ok(Cleanup::Confirmed),
                Ok(status) if status.is_terminal() => return Ok(Cleanup::NotNeeded),
                Ok(_) if !refusal.is_unauthorized() => false,
                Err(error) if is_not_found(&error) => true,
                _ => return Err(refusal),
            };
        if streak.confirms((), Instant::now().into_std(), options.grace) {
            return if is_gone { Ok(Cleanup::NotNeeded) } else { Err(refusal) };
        }
        earlier_refusal = Some(refusal);
        sleep(options.grace.gap(options.poll_interval)).await;
    }
}

/// After a failure the cancel is still owed, and is left for another process.
pub(super) fn entry_after_cancel(outcome: &Result<Cleanup>) -> Entry<'static> {
    match outcome {
        Ok(cleanup) => Entry::Failed { was_canceled: *cleanup == Cleanup::Confirmed },
        Err(_) => Entry::Released,
    }
}
