//! What belongs to one run: its identity, its events, its report, and its reason to stop.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::deadline::Deadline;
use super::event::{Event, EventOrigin};
use super::reporter::Reporter;
use super::run_id::RunId;
use super::stop::StopReason;
use crate::error::{Error, ErrorKind, Result};
use crate::recovery::{ignore_panic, locked};
use crate::task::TaskStatus;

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
    pub(crate) reporter: Reporter,
    controls: Controls,
    /// A reason to stop that was given with `stop`, and comes from no token or deadline.
    declared_stop: SetOnce<StopReason>,
    origin: Mutex<EventOrigin>,
    deadline: Mutex<Deadline>,
    drain: Mutex<Drain>,
    was_rate_limited: AtomicBool,
}

/// A stop that lets the calls under way finish first.
#[derive(Default)]
struct Drain {
    reason: Option<StopReason>,
    /// The calls whose handlers have started, and whose results are not stored yet.
    calls_under_way: usize,
}

/// A run that is draining waits until this is dropped.
pub(crate) struct CallUnderWay<'a>(&'a RunContext);

impl Drop for CallUnderWay<'_> {
    fn drop(&mut self) {
        locked(&self.0.drain).calls_under_way -= 1;
        self.0.stop_if_drained();
    }
}

impl Default for RunContext {
    fn default() -> Self {
        Self::new(Controls::default())
    }
}

impl RunContext {
    pub(crate) fn new(controls: Controls) -> Self {
        let id = RunId::random();
        Self {
            id,
            reporter: Reporter::default(),
            declared_stop: SetOnce::new(),
            origin: Mutex::new(EventOrigin { run_id: id, task_uuid: None, key: None }),
            deadline: Mutex::new(Deadline::start(controls.timeout)),
            drain: Mutex::default(),
            was_rate_limited: AtomicBool::new(false),
            controls,
        }
    }

    /// How events and handlers name this run.
    pub(crate) fn origin(&self) -> EventOrigin {
        locked(&self.origin).clone()
    }

    pub(crate) fn task_uuid(&self) -> Option<String> {
        locked(&self.origin).task_uuid.clone()
    }

    /// Also forgets the status of any earlier task.
    pub(crate) fn set_task_uuid(&self, uuid: Option<String>) {
        locked(&self.origin).task_uuid = uuid;
        locked(&self.deadline).last_status = None;
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn set_key(&self, key: Option<String>) {
        locked(&self.origin).key = key;
    }

    /// Keeps the task's status, for the message of a timeout.
    pub(crate) fn note_status(&self, status: &TaskStatus) {
        locked(&self.deadline).last_status = Some(status.clone());
    }

    /// Keeps the failure of the latest request, or that it had none.
    pub(crate) fn note_attempt(&self, failure: Option<&Error>) {
        locked(&self.deadline).last_failure = failure.map(Error::to_string);
        if failure.and_then(Error::status) == Some(429) {
            self.was_rate_limited.store(true, Ordering::Relaxed);
        }
    }

    /// Whether a request has had a 429 since [`forget_rate_limit`](Self::forget_rate_limit).
    pub(crate) fn was_rate_limited(&self) -> bool {
        self.was_rate_limited.load(Ordering::Relaxed)
    }

    pub(crate) fn forget_rate_limit(&self) {
        self.was_rate_limited.store(false, Ordering::Relaxed);
    }

    /// Sends the listener an event. With no listener, the event is never built.
    pub(crate) fn emit(&self, event: impl FnOnce(EventOrigin) -> Event) {
        if let Some(listener) = &self.controls.listener {
            ignore_panic(|| listener(&event(self.origin())));
        }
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

    /// Stops the run as soon as the calls under way have finished. No other call starts from now on.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn drain(&self, reason: StopReason) {
        locked(&self.drain).reason = Some(reason);
        self.stop_if_drained();
    }

    pub(crate) fn is_draining(&self) -> bool {
        locked(&self.drain).reason.is_some()
    }

    pub(crate) fn begin_call(&self) -> CallUnderWay<'_> {
        locked(&self.drain).calls_under_way += 1;
        CallUnderWay(self)
    }

    fn stop_if_drained(&self) {
        if let Drain { reason: Some(reason), calls_under_way: 0 } = *locked(&self.drain) {
            self.stop(reason);
        }
    }

    /// Fails if the run must stop now. For code that is about to act with no `await` in between.
    pub(crate) fn check(&self) -> Result<()> {
        let declared = self.declared_stop.get().copied().or_else(|| locked(&self.drain).reason);
        let reason = if let Some(declared) = declared {
            declared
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
        locked(&self.deadline).postpone(since.elapsed());
        outcome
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

    /// `None` if the run has no timeout.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        locked(&self.deadline).time_left()
    }

    fn error_for(&self, reason: StopReason) -> Error {
        Error::new(match reason {
            StopReason::Deadline => locked(&self.deadline).timeout(),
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

/// The runtime that a run is awaited in.
pub(crate) fn current_runtime() -> Result<Handle> {
    Handle::try_current().map_err(|error| {
        Error::invalid_input("a run must be awaited in a tokio runtime").caused_by(error)
    })
}
