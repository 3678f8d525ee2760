//! What a lease shares with the heartbeat, and with its own writes that are still under way.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::context::{RunContext, StopReason};
use crate::recovery::locked;

/// How often work in the background notes that its runtime still runs.
const SIGN_OF_LIFE_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct LeaseStatus {
    pub(super) context: Arc<RunContext>,
    /// The key that leads a later try back to this run.
    key: Mutex<Option<String>>,
    is_revoked: AtomicBool,
    /// Whether the journal is known to have an error as the outcome of the key.
    is_key_spent: AtomicBool,
    /// While work goes on in the background: when its runtime was last seen to run.
    last_sign_of_life: Mutex<Option<Instant>>,
}

/// Marks the lease's work as being in the background until it is dropped.
struct InBackground(Arc<LeaseStatus>);

impl LeaseStatus {
    pub(super) fn new(context: &Arc<RunContext>) -> Arc<Self> {
        Arc::new(Self {
            context: Arc::clone(context),
            key: Mutex::default(),
            is_revoked: AtomicBool::new(false),
            is_key_spent: AtomicBool::new(false),
            last_sign_of_life: Mutex::default(),
        })
    }

    pub(super) fn key(&self) -> Option<String> {
        locked(&self.key).clone()
    }

    pub(super) fn is_keyed(&self) -> bool {
        locked(&self.key).is_some()
    }

    /// Events and handlers show it too.
    pub(super) fn set_key(&self, key: Option<String>) {
        locked(&self.key).clone_from(&key);
        self.context.set_key(key);
    }

    /// Stops the run for `cancel_run`. No call starts from now on, but those under way may finish.
    pub(super) fn revoke(&self) {
        self.is_revoked.store(true, Ordering::Relaxed);
        self.is_key_spent.store(true, Ordering::Relaxed);
        self.context.drain(StopReason::Revoked);
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.is_revoked.load(Ordering::Relaxed)
    }

    pub(super) fn note_key_spent(&self) {
        self.is_key_spent.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_key_spent(&self) -> bool {
        self.is_key_spent.load(Ordering::Relaxed)
    }

    /// Must be polled beside work that is spawned, and that no caller may be waiting for. It never ends.
    pub(super) fn keep_alive(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let mark = InBackground(Arc::clone(self));
        mark.note_sign_of_life();
        async move {
            loop {
                sleep(SIGN_OF_LIFE_INTERVAL).await;
                mark.note_sign_of_life();
            }
        }
    }

    /// Whether the work is in the background of a runtime that nobody drives. That can last for ever, so the
    /// lease must be left to run out.
    pub(super) fn is_stalled(&self) -> bool {
        locked(&self.last_sign_of_life)
            .is_some_and(|time| time.elapsed() > 4 * SIGN_OF_LIFE_INTERVAL)
    }
}

impl InBackground {
    fn note_sign_of_life(&self) {
        *locked(&self.0.last_sign_of_life) = Some(Instant::now());
    }
}

impl Drop for InBackground {
    fn drop(&mut self) {
        *locked(&self.0.last_sign_of_life) = None;
    }
}
