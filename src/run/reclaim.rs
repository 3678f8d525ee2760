//! Ends the runs that no process is going to finish, which frees their slots.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::ending::Cause;
use super::guard::RunGuard;
use super::options::RunOptions;
use super::owned_run::OwnedRun;
use super::start::{Start, start};
use crate::client::Client;
use crate::context::{RunContext, StopReason};
use crate::error::{Cleanup, Error, Result};
use crate::lease::{OwedCancel, Subject, TaskState};
use crate::task::TaskStatus;

/// Starts to end the run `id`, and goes on with that even if the future is dropped. Gives `false` if the
/// run is no longer abandoned.
pub(super) fn reclaim(
    client: &Client,
    options: &Arc<RunOptions>,
    id: &str,
) -> BoxFuture<'static, Result<bool>> {
    let context = Arc::<RunContext>::default();
    let owned = OwnedRun::new(client, &context, options, Subject::AbandonedRun(id));
    let ended =
        client.cleanups().spawn(context.in_background(async { end_abandoned(owned?).await }));
    Box::pin(async {
        ended.await.map_err(|error| {
            Error::invalid_input("the runtime shut down during a cancel").caused_by(error)
        })?
    })
}

/// Starts a [`reclaim`] of each abandoned run.
pub(super) async fn reclaim_all(
    client: Client,
    options: Arc<RunOptions>,
) -> Result<Vec<BoxFuture<'static, Result<bool>>>> {
    let ids = client.leases().abandoned_runs().await?;
    Ok(ids.iter().map(|id| reclaim(&client, &options, id)).collect())
}

async fn end_abandoned(owned: OwnedRun) -> Result<bool> {
    let mut guard = RunGuard::new()?;
    let owned = guard.hold(owned);
    if let Start::Stored(_) = start(owned).await? {
        guard.leave().await;
        return Ok(false);
    }
    let is_cancel_owed = owned.owed_cancel != OwedCancel::None;
    let uuid = owned.uuid();
    let task = match owned.task {
        TaskState::Active => owned.client.get_task(&uuid).await.ok(),
        _ => None,
    };
    // A task that finished in the meantime was paid for, so its answer is kept for its key.
    let finished = task.filter(|task| {
        task.status.is_terminal() && !(is_cancel_owed && task.status == TaskStatus::CANCELED)
    });
    let cause = finished.as_ref().map_or(Cause::Stopped(StopReason::Abandoned), Cause::TaskEnded);
    let ended = owned.end(cause, "the client abandoned the run").await;
    guard.dismiss();
    ended.map(|_| true).map_err(|error| error.about_task(&uuid).with_cleanup(Cleanup::Failed))
}
