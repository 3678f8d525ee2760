//! Whether a failed request is repeated, and when. The delays come from `backoff`.

use std::time::Duration;

use backoff::ExponentialBackoff;
use backoff::backoff::Backoff;
use tokio::time::Instant;

use super::RetryRule;
use crate::error::Error;
use crate::recovery::growing_delays;

/// Below this a retry is a busy loop; above this `backoff` overflows.
const MIN_DELAY: Duration = Duration::from_millis(10);
const MAX_DELAY: Duration = Duration::from_secs(24 * 3600);

/// How failed requests are repeated.
///
/// Reads, downloads, chat requests and the cancel of one task repeat after a failed connection and
/// HTTP 408, 429 and 5xx. A read also repeats if its reply is unreadable. A create, an upload,
/// `submit_tool_results` and `cancel_interrupted_tasks` repeat only if they surely were not accepted:
/// no connection, or 429.
///
/// ```
/// use aist_client::{Client, RetryPolicy};
/// use std::time::Duration;
///
/// let patient = RetryPolicy::new().budget(Duration::from_secs(300));
/// let client = Client::builder("https://aist.example", "my-token").retry_policy(patient).build()?;
/// # Ok::<(), aist_client::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct RetryPolicy {
    budget: Duration,
    create_budget: Duration,
    first_delay: Duration,
    max_delay: Duration,
    max_retry_after: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            budget: Duration::from_secs(30),
            create_budget: Duration::from_secs(30),
            first_delay: Duration::from_millis(250),
            max_delay: Duration::from_secs(5),
            max_retry_after: Duration::from_secs(60),
        }
    }
}

impl RetryPolicy {
    /// The defaults, which ride out 30 s of failures.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long a request that is safe to repeat may keep failing, from its first failure. The
    /// first failure after that is final, so zero turns retries off. A run rides out an outage of
    /// its journal for as long. Default: 30 s.
    pub fn budget(mut self, time: Duration) -> Self {
        self.budget = time;
        self
    }

    /// The same for a create, and for any other request that must not arrive twice. This is also
    /// how long a run waits for an account that has too many active tasks. Default: 30 s.
    pub fn create_budget(mut self, time: Duration) -> Self {
        self.create_budget = time;
        self
    }

    /// The wait doubles from `first` up to `max`, and each one is moved by up to half at random.
    /// Default: 250 ms and 5 s. Both are kept between 10 ms and a day.
    pub fn delays(mut self, first: Duration, max: Duration) -> Self {
        self.max_delay = max.clamp(MIN_DELAY, MAX_DELAY);
        self.first_delay = first.clamp(MIN_DELAY, self.max_delay);
        self
    }

    /// The longest `Retry-After` that is waited for. With a longer one the request fails at once,
    /// and the error names the wait. Default: 60 s.
    pub fn max_retry_after(mut self, limit: Duration) -> Self {
        self.max_retry_after = limit;
        self
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn retry_timeout(&self) -> Duration {
        self.budget
    }

    pub(crate) fn is_too_long_a_wait(&self, error: &Error) -> bool {
        error.retry_after().is_some_and(|wait| wait > self.max_retry_after)
    }
}

/// The retries of one request, from its first failure on.
pub(super) struct Retries<'a> {
    policy: &'a RetryPolicy,
    retry_rule: RetryRule,
    first_failure: Instant,
    backoff: ExponentialBackoff,
}

impl<'a> Retries<'a> {
    pub(super) fn new(policy: &'a RetryPolicy, retry_rule: RetryRule) -> Self {
        let backoff = growing_delays(policy.first_delay, policy.max_delay);
        Self { policy, retry_rule, first_failure: Instant::now(), backoff }
    }

    /// `None` if `error` is final.
    pub(super) fn delay_after(&mut self, error: &Error) -> Option<Duration> {
        let budget = match self.retry_rule {
            RetryRule::Always => self.policy.budget,
            #[cfg(feature = "chat")]
            RetryRule::UnlessTimedOut => (!is_own_timeout(error)).then_some(self.policy.budget)?,
            RetryRule::IfNotAccepted if error.had_no_effect() => self.policy.create_budget,
            RetryRule::IfNotAccepted | RetryRule::Never => return None,
        };
        let is_spent = self.first_failure.elapsed() >= budget;
        let may_pass =
            error.is_transient() || (self.retry_rule == RetryRule::Always && error.is_odd_reply());
        if is_spent || !may_pass || self.policy.is_too_long_a_wait(error) {
            return None;
        }
        Some(self.backoff.next_backoff()?.max(error.retry_after().unwrap_or_default()))
    }
}

#[cfg(feature = "chat")]
fn is_own_timeout(error: &Error) -> bool {
    let is_timeout = |cause: &(dyn std::error::Error + 'static)| {
        cause.is::<tokio::time::error::Elapsed>()
            || cause.downcast_ref().is_some_and(reqwest::Error::is_timeout)
    };
    !error.had_no_effect() && std::error::Error::source(error).is_some_and(is_timeout)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[tokio::test(start_paused = true)]
    async fn the_defaults_ride_out_thirty_seconds_with_growing_jittered_delays() {
        let policy = RetryPolicy::new();
        let started = Instant::now();
        let error = Error::new(ErrorKind::Transport { route: String::new() });
        let mut retries = Retries::new(&policy, RetryRule::Always);
        let mut delays = Vec::new();
        while let Some(delay) = retries.delay_after(&error) {
            delays.push(delay.as_micros());
            tokio::time::sleep(delay).await;
        }
        assert!((30..38).contains(&started.elapsed().as_secs()));
        assert!((125_000..=375_000).contains(&delays[0]), "{delays:?}");
        assert!(delays[5..].iter().all(|delay| (2_500_000..=7_500_000).contains(delay)));
        assert!(delays[5..].iter().any(|delay| *delay != 5_000_000), "{delays:?}");
    }
}
