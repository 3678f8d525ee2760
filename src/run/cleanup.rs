//! The one way out of a run: it finishes, leaves, fails or is dropped. The clean-up after an early end goes on
//! in the background, where nothing that the caller does can cut it short.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::select;
use scopeguard::ScopeGuard;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;
use tracing::Instrument;

use super::cleanup_report::CleanupReport;
use super::ending::{Ending, cancel_reason};
use super::state::Run;
use crate::context::{StopReason, current_runtime};
use crate::error::{Cleanup, Error, Result};
use crate::lease::{Release, TaskState};
use crate::task::Task;

/// Ends the run that it holds, at the latest when it is dropped.
pub(super) struct CleanupOnDrop(ScopeGuard<Held, fn(Held)>);

struct Held {
    run: Run,
    /// Taken at the start, because a drop can happen outside any runtime.
    runtime: Handle,
}

impl CleanupOnDrop {
    pub(super) fn new(run: Run) -> Result<Self> {
        Ok(Self(scopeguard::guard(Held { run, runtime: current_runtime()? }, Held::end_as_dropped)))
    }

    pub(super) fn run(&mut self) -> &mut Run {
        &mut self.0.run
    }

    /// Ends a run whose task has ended.
    pub(super) async fn finish(mut self, task: Task) -> Result<Task> {
        self.run().task = TaskState::Ended;
        let outcome = self.run().lease.finish(task).await;
        ScopeGuard::into_inner(self.0);
        outcome
    }

    /// Ends a run that has no task of its own.
    pub(super) async fn leave(self) {
        let Held { mut run, .. } = ScopeGuard::into_inner(self.0);
        let _ = timeout(run.options.cleanup_timeout, run.lease.release(Release::Untouched)).await;
    }

    /// Cleans up after `error`, waits for that a while, and adds to the error how it went.
    pub(super) async fn fail(self, error: Error) -> Error {
        let mut held = ScopeGuard::into_inner(self.0);
        let run = &mut held.run;
        let amend = run.lease.record_failure(&error);
        let context = Arc::clone(&run.context);
        let limit = run.options.cleanup_settings().timeout;
        let (told, was_told) = oneshot::channel();
        let mut progress =
            held.start_cleanup(StopReason::of(&error), cancel_reason(&error), was_told);
        let _ = timeout(limit, async { while progress.changed().await.is_ok() {} }).await;
        let _ = told.send(());
        let cleanup = *progress.borrow();
        let error = match context.task_uuid() {
            Some(uuid) => error.about_task(&uuid).with_cleanup(cleanup),
            None if cleanup == Cleanup::NotNeeded => error,
            None => error.after_unclear_create().with_cleanup(cleanup),
        };
        amend(error).await
    }
}

impl Held {
    fn end_as_dropped(self) {
        let (_, never_told) = oneshot::channel();
        self.start_cleanup(StopReason::Dropped, "the client dropped the run", never_told);
    }

    /// The channel shows how the clean-up stands, and closes when it is over.
    fn start_cleanup(
        self,
        reason: StopReason,
        cancel_reason: &'static str,
        caller_was_told: oneshot::Receiver<()>,
    ) -> watch::Receiver<Cleanup> {
        let Self { mut run, runtime } = self;
        // A create that only waits for its next attempt ends at once, and then there is no task.
        if run.create.is_some() {
            run.context.stop(reason);
            if reason != StopReason::Dropped {
                let _ = run.finish_create().now_or_never();
            }
        }
        let (report, progress) = CleanupReport::new(&run, reason);
        let cleanups = run.client.cleanups().clone();
        let keep_alive = run.lease.keep_alive();
        let work = Box::pin(clean_up(run, reason, cancel_reason, report, caller_was_told));
        cleanups.spawn_on(select(work, keep_alive).map(drop).in_current_span(), &runtime);
        progress
    }
}

async fn clean_up(
    mut run: Run,
    reason: StopReason,
    cancel_reason: &str,
    mut report: CleanupReport,
    caller_was_told: oneshot::Receiver<()>,
) {
    let create_failure = run.finish_create().await.err();
    let ending = run.ending(reason);
    report.update(ending.cleanup(), create_failure);
    if let Ending::Release(how @ Release::LostCreateReported, _) = ending {
        // The listener hears first, so that a crash in between cannot hide a task that may exist.
        report.send();
        run.lease.release(how).await;
        drop(report);
        if caller_was_told.await.is_err() {
            run.lease.release(Release::LostCreateUnreported).await;
        }
        return;
    }
    match run.end(reason, cancel_reason).await {
        Ok(cleanup) => report.update(cleanup, None),
        Err(error) => report.update(Cleanup::Failed, Some(error)),
    }
    // Before the report, so that the slot is free when the caller goes on.
    drop(run);
}
