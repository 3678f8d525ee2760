//! A request that can be sent more than once.

use futures_util::future::BoxFuture;
use reqwest::{Method, Url};
use serde::Serialize;
use tokio_util::bytes::Bytes;

use super::certificates::{advice_on_certificate, find_cause};
use super::proxies::Proxy;
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::text::excerpt;

/// When a request that failed with a transient error may be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RetryRule {
    /// Doing it twice is the same as doing it once.
    Always,
    /// Unless our own timeout ended it: the server may still be at work, and billing for it.
    #[cfg(feature = "chat")]
    UnlessTimedOut,
    /// Only if it surely had no effect.
    IfNotAccepted,
    /// The caller decides.
    Never,
}

pub(crate) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) json: Option<Bytes>,
    pub(super) retry_rule: RetryRule,
    pub(super) needs_live_run: bool,
    pub(super) on_rate_limit: Option<RateLimitHook>,
}

pub(crate) type RateLimitHook = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

impl Request {
    pub(crate) fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            json: None,
            retry_rule: RetryRule::Always,
            needs_live_run: false,
            on_rate_limit: None,
        }
    }

    pub(crate) fn post(url: Url, retry_rule: RetryRule) -> Self {
        Self { method: Method::POST, retry_rule, ..Self::get(url) }
    }

    /// Ties a request that can outlive its run to that run. Once the run stops or detaches no
    /// attempt starts, but the one in flight finishes.
    pub(crate) fn only_while_the_run_lives(mut self) -> Self {
        self.needs_live_run = true;
        self
    }

    /// Awaits `hook` after each 429, whether or not another attempt follows.
    pub(crate) fn on_rate_limit(mut self, hook: Option<RateLimitHook>) -> Self {
        self.on_rate_limit = hook;
        self
    }

    pub(crate) fn json(mut self, body: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_vec(body).map_err(|error| {
            Error::invalid_input("the request cannot be written as JSON").caused_by(error)
        })?;
        self.json = Some(json.into());
        Ok(self)
    }

    pub(crate) fn route(&self) -> String {
        format!("{} {}", self.method, excerpt(self.url.path()))
    }

    pub(super) fn check_may_start(&self, context: &RunContext) -> Result<()> {
        if self.needs_live_run { context.check().and(context.check_detach()) } else { Ok(()) }
    }

    /// Awaits `pause`, unless the request needs a live run and that run stops first.
    pub(super) async fn between_attempts(&self, context: &RunContext, pause: impl Future) {
        tokio::select! {
            _ = pause => {}
            _ = context.stopped(), if self.needs_live_run => {}
            _ = context.detached(), if self.needs_live_run => {}
        }
    }

    /// The error for a request that got no reply. `proxy` is the one that it was sent through.
    pub(super) fn failed(&self, error: reqwest::Error, proxy: Option<&Proxy>) -> Error {
        let route = self.route();
        let error = error.without_url();
        if error.is_builder() {
            return Error::invalid_input(format!("{route}: the request cannot be built"))
                .caused_by(error);
        }
        let advice = advice_on_certificate(&error);
        if !error.is_connect() && !was_never_sent(&error) && advice.is_none() {
            return Error::new(ErrorKind::Transport { route }).caused_by(error);
        }
        let unreachable = Error::new(ErrorKind::Connect {
            route,
            origin: self.url.origin().ascii_serialization(),
        });
        match (advice, proxy) {
            (Some(advice), _) => unreachable.with_hint(advice).with_retry_advice(Some(false)),
            (None, Some(proxy)) => unreachable.with_hint(proxy.hint()),
            (None, None) => unreachable,
        }
        .caused_by(error)
    }
}

/// Whether the connection closed before the first byte of the request. A server that wants a client certificate
/// can close it that soon, and only the next attempt then learns why.
fn was_never_sent(error: &reqwest::Error) -> bool {
    find_cause(error).is_some_and(hyper::Error::is_canceled)
}
