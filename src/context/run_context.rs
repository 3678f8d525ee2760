//! What belongs to one run: its identity, its events, and its reason to stop.

use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{self, Duration};

use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::event::{Event, EventOrigin};
use super::run_id::RunId;
use super::stop::StopReason;
use crate::error::{Error, ErrorKind, Result};
use crate::recovery::{ignore_panic, locked};
use crate::task::TaskStatus;

/// How often work in the background notes that its runtime still runs.
const SIGN_OF_LIFE_INTERVAL: Duration = Duration::from_millis(500);

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// What the application gives a run in order to watch it and to stop it.
#[derive(Clone, Default)]
pub(crate) struct Controls {
    pub(crate) listener: Option<Listener>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) cancellation_token: Option<CancellationToken>,
    pub(crate) detach_token: Option<CancellationToken>,
}

/// Every request and every call of a run takes this as an argument. A request outside any run takes
/// the default, which has no listener and never stops.
///
/// Most reasons to stop end the work under way. A detach does not: the run asks for it at the
/// points where the task can be handed over.
pub(crate) struct RunContext {
    pub(crate) id: RunId,
    controls: Controls,
    /// A reason to stop that was given with `stop`, and comes from no token or deadline.
    declared_stop: SetOnce<StopReason>,
    progress: Mutex<RunProgress>,
}

/// What the run has seen so far.
#[expect(clippy::struct_excessive_bools, reason = "they are separate facts, and no state machine")]
pub(crate) struct RunProgress {
    /// The timeout counts from here.
    started: Instant,
    pub(crate) key: Option<String>,
    pub(crate) task_uuid: Option<String>,
    pub(crate) last_status: Option<TaskStatus>,
    /// The message of the last request's failure, until a request succeeds.
    pub(crate) last_failure: Option<String>,
    pub(crate) was_rate_limited: bool,
    /// Whether the latest read of the task has failed for good.
    pub(crate) has_failed_to_read: bool,
    /// Whether the journal is known to have an error as the outcome of the key.
    pub(crate) is_key_spent: bool,
    /// The calls whose handlers have started, and whose results are not stored yet.
    calls_under_way: usize,
    is_revoked: bool,
    /// While work goes on in the background: when its runtime was last seen to run.
    background_polled: Option<time::Instant>,
}

impl Default for RunContext {
    fn default() -> Self {
        Self::new(Controls::default())
    }
}

impl RunContext {
    pub(crate) fn new(controls: Controls) -> Self {
        let progress = RunProgress {
            started: Instant::now(),
            key: None,
            task_uuid: None,
            last_status: None,
            last_failure: None,
            was_rate_limited: false,
            has_failed_to_read: false,
            is_key_spent: false,
            calls_under_way: 0,
            is_revoked: false,
            background_polled: None,
        };
        Self {
            id: RunId::random(),
            controls,
            declared_stop: SetOnce::new(),
            progress: Mutex::new(progress),
        }
    }

    pub(crate) fn progress(&self) -> MutexGuard<'_, RunProgress> {
        locked(&self.progress)
    }

    /// Whether a key leads a later try back to this run.
    pub(crate) fn is_keyed(&self) -> bool {
        self.progress().key.is_some()
    }

    /// Clears what is known of the task, so that the run can go on with another.
    pub(crate) fn forget_task(&self) {
        let mut progress = self.progress();
        progress.task_uuid = None;
        progress.last_status = None;
    }

    /// Gives the listener an event. With no listener, the event is never built.
    pub(crate) fn emit(&self, event: impl FnOnce(EventOrigin) -> Event) {
        if let Some(listener) = &self.controls.listener {
            ignore_panic(|| listener(&event(self.origin())));
        }
    }

    pub(crate) fn origin(&self) -> EventOrigin {
        let RunProgress { task_uuid, key, .. } = &*self.progress();
        EventOrigin { run_id: self.id, task_uuid: task_uuid.clone(), key: key.clone() }
    }

    pub(crate) fn has_listener(&self) -> bool {
        self.controls.listener.is_some()
    }

    pub(crate) fn report_retry(&self, error: &Error, delay: Duration) {
        // The message stays out of the log: a server's words can echo arguments and results.
        tracing::debug!(target: "aist_client::run_context", status = error.status(), ?delay, "retrying");
        self.emit(|origin| Event::Retry { origin, cause: error.to_string(), delay });
    }

    /// Stops the run. The first reason stands.
    pub(crate) fn stop(&self, reason: StopReason) {
        let _ = self.declared_stop.set(reason);
    }

    /// Stops the run for `cancel_run`. No call starts from now on, but those under way may finish.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn revoke(&self) {
        self.progress().is_revoked = true;
        self.progress().is_key_spent = true;
        self.stop_if_revoked_and_idle();
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.progress().is_revoked
    }

    /// Whether the run is to stop as soon as the calls that are under way have finished.
    pub(crate) fn is_draining(&self) -> bool {
        self.is_revoked()
    }

    pub(crate) fn begin_call(&self) {
        self.progress().calls_under_way += 1;
    }

    pub(crate) fn end_call(&self) {
        self.progress().calls_under_way -= 1;
        self.stop_if_revoked_and_idle();
    }

    fn stop_if_revoked_and_idle(&self) {
        if matches!(*self.progress(), RunProgress { is_revoked: true, calls_under_way: 0, .. }) {
            self.stop(StopReason::Revoked);
        }
    }

    /// Fails if the run must stop now. For code that is about to act with no `await` in between.
    pub(crate) fn check(&self) -> Result<()> {
        let reason = if let Some(declared) = self.declared_stop.get() {
            *declared
        } else if self.is_revoked() {
            StopReason::Revoked
        } else if has_fired(self.controls.cancellation_token.as_ref()) {
            StopReason::Cancelled
        } else if self.time_left() == Some(Duration::ZERO) {
            StopReason::Deadline
        } else {
            return Ok(());
        };
        Err(self.error_for(reason))
    }

    /// Fails if the run is to be handed over.
    pub(crate) fn check_detach(&self) -> Result<()> {
        if has_fired(self.controls.detach_token.as_ref()) {
            Err(self.error_for(StopReason::Detached))
        } else {
            Ok(())
        }
    }

    /// Runs `work` until it ends or the run must stop. Either way it is dropped before this returns.
    pub(crate) fn until_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        // An `async fn` would hold the large future twice: as its argument, and pinned.
        let work = Box::pin(work);
        async move {
            self.check()?;
            tokio::select! {
                biased;
                reason = self.stopped() => Err(self.error_for(reason)),
                outcome = work => outcome,
            }
        }
    }

    /// Waits for another run. The timeout and both tokens end the wait.
    pub(crate) async fn while_waiting<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        self.check_detach().and(self.check())?;
        tokio::select! {
            biased;
            outcome = wait => Ok(outcome),
            error = self.detached() => Err(error),
            reason = self.stopped() => Err(self.error_for(reason)),
        }
    }

    /// Waits in a queue, until a token fires. The time does not count against the timeout.
    pub(crate) async fn while_queued<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        let since = Instant::now();
        let outcome = tokio::select! {
            biased;
            () = fired(self.controls.cancellation_token.as_ref()) => Err(self.error_for(StopReason::Cancelled)),
            error = self.detached() => Err(error),
            outcome = wait => Ok(outcome),
        };
        self.progress().started += since.elapsed();
        outcome
    }

    /// Wraps `work` that is to be spawned, and that no caller may be waiting for. See
    /// [`is_stalled`](Self::is_stalled).
    pub(crate) fn in_background<F: Future>(
        self: Arc<Self>,
        work: F,
    ) -> impl Future<Output = F::Output> {
        self.progress().background_polled = Some(time::Instant::now());
        let mut work = Box::pin(work);
        async move {
            loop {
                let outcome = timeout(SIGN_OF_LIFE_INTERVAL, &mut work).await;
                self.progress().background_polled = outcome.is_err().then(time::Instant::now);
                if let Ok(outcome) = outcome {
                    return outcome;
                }
            }
        }
    }

    /// Whether the run's work is in the background of a runtime that nobody drives. That can last for ever,
    /// so its lease must be left to run out.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn is_stalled(&self) -> bool {
        self.progress()
            .background_polled
            .is_some_and(|time| time.elapsed() > 4 * SIGN_OF_LIFE_INTERVAL)
    }

    /// Ends when the run must stop.
    pub(crate) async fn stopped(&self) -> StopReason {
        let deadline = async {
            match self.time_left() {
                Some(time) => sleep(time).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            reason = self.declared_stop.wait() => *reason,
            () = fired(self.controls.cancellation_token.as_ref()) => StopReason::Cancelled,
            () = deadline => StopReason::Deadline,
        }
    }

    /// Ends when the run is to be handed over.
    pub(crate) async fn detached(&self) -> Error {
        fired(self.controls.detach_token.as_ref()).await;
        self.error_for(StopReason::Detached)
    }

    fn time_left(&self) -> Option<Duration> {
        Some(self.controls.timeout?.saturating_sub(self.progress().started.elapsed()))
    }

    fn error_for(&self, reason: StopReason) -> Error {
        Error::new(match reason {
            StopReason::Deadline => {
                let progress = self.progress();
                ErrorKind::Timeout {
                    limit: self.controls.timeout.unwrap_or_default(),
                    last_status: progress.last_status.clone(),
                    last_failure: progress.last_failure.clone(),
                }
            }
            StopReason::Detached => ErrorKind::Detached {},
            StopReason::TakenOver => ErrorKind::TakenOver {},
            // After a drop or a failure, only work that outlives the run sees this.
            _ => ErrorKind::Cancelled { by_key: reason == StopReason::Revoked },
        })
    }
}

/// Ends when `token` fires, which is never if there is none.
async fn fired(token: Option<&CancellationToken>) {
    match token {
        Some(token) => token.cancelled().await,
        None => pending().await,
    }
}

fn has_fired(token: Option<&CancellationToken>) -> bool {
    token.is_some_and(CancellationToken::is_cancelled)
}
