//! The one way into a run: ask for its lease until it is granted, or the run has an outcome.

use super::owned_run::OwnedRun;
use super::reclaim::reclaim;
use crate::error::Result;
use crate::lease::{Grant, LeaseAnswer, Obstacle};
use crate::task::Task;

pub(super) enum Start {
    /// This run is the owner now.
    Owner(Grant),
    Stored(Result<Task>),
}

/// Time in the queue for a slot does not count against the timeout, while any other wait does.
pub(super) async fn start(owned: &mut OwnedRun) -> Result<Start> {
    let context = owned.context.clone();
    let mut answer = context.while_waiting(owned.lease.ask()).await??;
    loop {
        let obstacle = match answer {
            LeaseAnswer::Granted(grant) => {
                owned.accept(&grant);
                return Ok(Start::Owner(grant));
            }
            LeaseAnswer::Stored(outcome) => return Ok(Start::Stored(outcome)),
            LeaseAnswer::Wait(obstacle) => obstacle,
        };
        let is_queued = matches!(obstacle, Obstacle::Slot { .. });
        let next = Box::pin(ask_again(owned, obstacle));
        answer = if is_queued {
            context.while_queued(next).await??
        } else {
            context.while_waiting(next).await??
        };
    }
}

async fn ask_again(owned: &mut OwnedRun, obstacle: Obstacle) -> Result<LeaseAnswer> {
    match obstacle {
        Obstacle::Owner => owned.lease.wait().await,
        Obstacle::Slot { abandoned } => {
            // They go on in the background, so that a cancel that fails holds only its own slot.
            for id in abandoned {
                drop(reclaim(&owned.client, &owned.options, &id));
            }
            owned.lease.wait().await;
        }
        Obstacle::OwedCancel(id) => {
            reclaim(&owned.client, &owned.options, &id).await?;
        }
    }
    owned.lease.ask().await
}
