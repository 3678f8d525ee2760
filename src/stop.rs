//! The deadline and the cancellation token, as one thing that ends work early.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(crate) struct Stop {
    token: Option<CancellationToken>,
    timeout: Option<Duration>,
    started: Instant,
}

impl Stop {
    /// The timeout counts from now.
    pub(crate) fn new(token: Option<CancellationToken>, timeout: Option<Duration>) -> Self {
        Self { token, timeout, started: Instant::now() }
    }

    /// For code about to act with no `await` in between, where [`race`](Self::race) gets no turn.
    pub(crate) fn check(&self) -> Result<()> {
        if has_fired(self.token.as_ref()) {
            return Err(cancelled());
        }
        match self.timeout {
            Some(limit) if self.started.elapsed() >= limit => Err(timed_out(limit)),
            _ => Ok(()),
        }
    }

    /// Runs `work` until it ends or must stop. Either way it is dropped before this returns.
    pub(crate) fn race<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        // An `async fn` would hold the large future twice: as its argument, and pinned.
        let work = Box::pin(work);
        async move {
            self.check()?;
            tokio::select! {
                biased;
                () = fired(self.token.as_ref()) => Err(cancelled()),
                limit = self.deadline() => Err(timed_out(limit)),
                outcome = work => outcome,
            }
        }
    }

    async fn deadline(&self) -> Duration {
        let Some(limit) = self.timeout else {
            return pending().await;
        };
        sleep(limit.saturating_sub(self.started.elapsed())).await;
        limit
    }
}

/// Ends when `token` fires, which is never if there is none.
pub(crate) async fn fired(token: Option<&CancellationToken>) {
    match token {
        Some(token) => token.cancelled().await,
        None => pending().await,
    }
}

pub(crate) fn has_fired(token: Option<&CancellationToken>) -> bool {
    token.is_some_and(CancellationToken::is_cancelled)
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled {})
}

pub(crate) fn timed_out(limit: Duration) -> Error {
    Error::new(ErrorKind::Timeout { limit, last_status: None, last_failure: None })
}
