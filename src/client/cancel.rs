//! Cancels a task, and finds out what a refusal means.

use tokio::time::{Instant, sleep};

use super::handle::Client;
use crate::context::{RunContext, Streak};
use crate::error::{Error, ErrorKind, Result};
use crate::lease::{CancelOutcome, CleanupSettings};

impl Client {
    /// Cancels the task, and returns what became of it. A refusal can mean that the task ended by itself,
    /// that an attempt whose reply was lost canceled it, or that the service does not know it. Reads
    /// tell which, once they outlast the grace.
    pub(crate) async fn cancel_and_confirm(
        &self,
        uuid: &str,
        reason: &str,
        context: &RunContext,
        settings: CleanupSettings,
    ) -> Result<CancelOutcome> {
        let mut streak = Streak::new();
        let mut earlier_refusal: Option<Error> = None;
        loop {
            // A new task may not be found at first, so a 404 is tried again.
            let refusal =
                match earlier_refusal.take().filter(|refusal| refusal.status() != Some(404)) {
                    Some(refusal) => refusal,
                    None => match self.cancel(uuid, reason, context).await {
                        Ok(()) => return Ok(CancelOutcome::Canceled),
                        Err(refusal) if refusal.is_refusal() => refusal,
                        Err(error) => return Err(error),
                    },
                };
            let is_gone = match self.read(&self.routes_of(uuid)?, context).await {
                Ok(task) if task.status.is_terminal() => {
                    return Ok(CancelOutcome::Ended(task.into()));
                }
                Err(error) if error.is_not_found() || refusal.status() == Some(410) => true,
                _ if refusal.is_unauthorized() => return Err(refusal),
                Ok(_) => false,
                // The task cannot be read, so the refusal is taken as the sign that it has ended.
                Err(error) if is_unreadable(&error) => return Ok(CancelOutcome::Gone),
                Err(_) => return Err(refusal),
            };
            if streak.confirms((), Instant::now().into_std(), settings.grace) {
                return if is_gone { Ok(CancelOutcome::Gone) } else { Err(refusal) };
            }
            earlier_refusal = Some(refusal);
            sleep(settings.grace.gap(settings.poll_interval)).await;
        }
    }
}

fn is_unreadable(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::ReplyTooLarge { .. } | ErrorKind::Decode { .. })
        && !error.is_transient()
}
