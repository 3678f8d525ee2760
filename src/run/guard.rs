//! The one way out of a run. It finishes, leaves, fails or is dropped, and each leads to [`OwnedRun::end`].
//! An early end goes on in the background, where nothing that the caller does can cut it short.

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::cancel::cancel_reason;
use super::cleanup_report::CleanupReport;
use super::ending::{Cause, Ending};
use super::owned_run::OwnedRun;
use crate::context::StopReason;
use crate::error::{Cleanup, Error, Result};
use crate::lease::Entry;
use crate::task::Task;

/// Ends the run that it holds when it is dropped.
pub(super) struct RunGuard {
    owned: Option<OwnedRun>,
    /// Taken at the start, because a drop can happen outside any runtime.
    runtime: Handle,
}

impl RunGuard {
    pub(super) fn new() -> Result<Self> {
        let runtime = Handle::try_current().map_err(|error| {
            Error::invalid_input("a run must be awaited in a tokio runtime").caused_by(error)
        })?;
        Ok(Self { owned: None, runtime })
    }

    pub(super) fn hold(&mut self, owned: OwnedRun) -> &mut OwnedRun {
        self.owned.insert(owned)
    }

    /// For a run that has ended already.
    pub(super) fn dismiss(mut self) {
        self.owned = None;
    }

    /// Lets go of the lease of a run that has nothing left to do.
    pub(super) async fn leave(mut self) {
        let Some(mut owned) = self.owned.take() else { return };
        let limit = owned.options.cleanup_timeout;
        // The journal goes on with a write that takes longer.
        let _ = timeout(limit, Box::pin(owned.end(Cause::NothingLeft, ""))).await;
    }

    /// Stores a task that has ended. If the journal misses this, the next owner reads it again.
    ///
    /// A key may have been canceled, and only this write can tell. So a keyed run gives its task only once
    /// the write is confirmed.
    pub(super) async fn finish(mut self, task: Task) -> Result<Task> {
        let Some(owned) = &mut self.owned else { return Ok(task) };
        let context = owned.context.clone();
        let limit = owned.options.cleanup_timeout;
        let given_up = async {
            if context.is_keyed() {
                context.stopped().await;
            }
            sleep(limit).await;
        };
        let stored = tokio::select! {
            ended = Box::pin(owned.end(Cause::TaskEnded(&task), "")) => ended.map(drop),
            () = given_up => context.check(),
        };
        match stored {
            Ok(()) => self.dismiss(),
            // The run's new owner is the one that counts the task's cost.
            Err(error)
                if StopReason::of(&error) == StopReason::TakenOver && !context.is_keyed() =>
            {
                return Ok(task.into_replay());
            }
            Err(error) if context.is_keyed() => {
                return Err(error.about_task(&task.uuid).with_last_task(Some(task)));
            }
            Err(_) => {}
        }
        Ok(task)
    }

    /// Cleans up after `error`, waits for that a while, and adds to the error how it went.
    pub(super) async fn fail(mut self, error: Error) -> Error {
        let Some(mut owned) = self.owned.take() else { return error };
        owned.lease.note_failure(&error);
        let context = owned.context.clone();
        let is_keyed = context.is_keyed();
        let limit = owned.options.cleanup_timeout;
        let (told, was_told) = oneshot::channel();
        let mut progress =
            self.start_cleanup(owned, StopReason::of(&error), cancel_reason(&error), was_told);
        let _ = timeout(limit, async { while progress.changed().await.is_ok() {} }).await;
        let _ = told.send(());
        let cleanup = *progress.borrow();
        let error = error.with_key_spent(context.progress().is_key_spent);
        let error = match &context.progress().task_uuid {
            Some(uuid) => error.about_task(uuid),
            None if cleanup == Cleanup::NotNeeded => return error,
            None => error.after_unclear_create(),
        };
        error.with_cleanup(cleanup).of_keyed_run(is_keyed)
    }

    /// The channel shows how the clean-up stands, and closes when it is over.
    fn start_cleanup(
        &self,
        mut owned: OwnedRun,
        reason: StopReason,
        cancel_reason: &'static str,
        caller_was_told: oneshot::Receiver<()>,
    ) -> watch::Receiver<Cleanup> {
        // A create that only waits for its next attempt ends at once, and then there is no task.
        if owned.create.is_some() {
            owned.context.stop(reason);
            if reason != StopReason::Dropped {
                let _ = owned.finish_create().now_or_never();
            }
        }
        let (report, progress) = CleanupReport::new(&owned, reason);
        let cleanups = owned.client.cleanups().clone();
        let context = owned.context.clone();
        let work =
            context.in_background(clean_up(owned, reason, cancel_reason, report, caller_was_told));
        cleanups.spawn_on(work.in_current_span(), &self.runtime);
        progress
    }
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        if let Some(owned) = self.owned.take() {
            let (_, never_told) = oneshot::channel();
            let reason = "the client dropped the run";
            self.start_cleanup(owned, StopReason::Dropped, reason, never_told);
        }
    }
}

async fn clean_up(
    mut owned: OwnedRun,
    reason: StopReason,
    cancel_reason: &str,
    mut report: CleanupReport,
    caller_was_told: oneshot::Receiver<()>,
) {
    let create_failure = owned.finish_create().await.err();
    let (ending, cleanup) = owned.decide(Cause::Stopped(reason));
    report.update(cleanup, create_failure);
    if !matches!(ending, Ending::ReportLostCreate) {
        match owned.end(Cause::Stopped(reason), cancel_reason).await {
            Ok(cleanup) => report.update(cleanup, None),
            Err(error) => report.update(Cleanup::Failed, Some(error)),
        }
        // Before the report, so that the slot is free when the caller goes on.
        drop(owned);
        return;
    }
    // The listener hears first, so that a crash in between cannot hide a task that may exist.
    report.send();
    let _ = owned.end(Cause::Stopped(reason), cancel_reason).await;
    drop(report);
    if caller_was_told.await.is_err() {
        // The key was freed for a caller that has left without its error, so the key's next use is told.
        let _ = owned.lease.write(Entry::CreateLost).await;
    }
}
