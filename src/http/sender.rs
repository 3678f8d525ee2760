//! Sends a request, and tries it again while that is safe.

use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use tokio::time::sleep;
use tracing::Instrument;

use super::credentials::{Credentials, TokenProvider};
use super::incoming::Incoming;
use super::pools::Pools;
use super::reply::Reply;
use super::request::Request;
use super::retry::{Retries, RetryPolicy};
use super::settings::Settings;
use super::token::Token;
use crate::context::{RunContext, telemetry};
use crate::error::Result;

/// The request timeout for streams and transfers, which are limited by the gaps in their data.
pub(crate) const NO_TIME_LIMIT: Duration = Duration::MAX;

/// Sends requests with the settings and the credentials of one client.
pub(crate) struct Http {
    pub(super) pools: Pools,
    pub(super) credentials: Credentials,
    headers: HeaderMap,
    retry: RetryPolicy,
    #[cfg(feature = "chat")]
    pub(super) request_timeout: Duration,
    pub(super) stall_timeout: Duration,
    pub(super) max_reply_bytes: usize,
}

impl Http {
    pub(crate) fn new(
        settings: &Settings,
        token: Option<Token>,
        provider: Option<TokenProvider>,
    ) -> Result<Self> {
        settings.check_timeouts()?;
        Ok(Self {
            headers: settings.api_headers()?,
            pools: Pools::new(settings)?,
            credentials: Credentials::new(token, provider, settings.request_timeout),
            retry: settings.retry.clone(),
            #[cfg(feature = "chat")]
            request_timeout: settings.request_timeout,
            stall_timeout: settings.stall_timeout,
            max_reply_bytes: settings.max_reply_bytes,
        })
    }

    pub(crate) fn retry_policy(&self) -> &RetryPolicy {
        &self.retry
    }

    /// Sends `request`, and reads the reply's body.
    pub(crate) fn fetch<'a>(
        &self,
        request: &'a Request,
        context: &RunContext,
    ) -> impl Future<Output = Result<Reply<'a>>> {
        self.fetch_with(request, context, Ok)
    }

    /// As `fetch`. `read` is part of each attempt, so a transient error that it finds is retried.
    pub(crate) async fn fetch_with<'a, T>(
        &self,
        request: &'a Request,
        context: &RunContext,
        read: impl Fn(Reply<'a>) -> Result<T> + Copy,
    ) -> Result<T> {
        let attempt = |token| async move {
            let reply = self.attempt(request, context, token).await?;
            read(reply.read_whole(self.max_reply_bytes).await?)
        };
        self.retrying(request, context, || self.credentials.authorize(attempt)).await
    }

    /// Sends `request`. Any 2xx is success, whatever its body.
    pub(crate) async fn send(&self, request: &Request, context: &RunContext) -> Result<()> {
        let attempt = |token| async move { self.attempt(request, context, token).await.map(drop) };
        self.retrying(request, context, || self.credentials.authorize(attempt)).await
    }

    pub(super) async fn retrying<T, F>(
        &self,
        request: &Request,
        context: &RunContext,
        attempt: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retries = None;
        loop {
            let outcome = attempt().await;
            context.note_attempt(outcome.as_ref().err());
            let Err(error) = outcome else { return outcome };
            if let (Some(429), Some(hook)) = (error.status(), &request.on_rate_limit) {
                Box::pin(request.between_attempts(context, hook())).await;
            }
            let retries =
                retries.get_or_insert_with(|| Retries::new(&self.retry, request.retry_rule));
            let Some(delay) = retries.delay_after(&error) else {
                return Err(error);
            };
            request.check_may_start(context)?;
            context.report_retry(&error, delay);
            // Boxed, so that this rare path adds nothing to the size of every request's future.
            Box::pin(request.between_attempts(context, sleep(delay))).await;
        }
    }

    pub(super) async fn attempt<'a>(
        &self,
        request: &'a Request,
        context: &RunContext,
        token: Option<Token>,
    ) -> Result<Incoming<'a>> {
        request.check_may_start(context)?;
        self.exchange(request, self.api_request(request, token.as_ref())?, token).await
    }

    pub(super) fn api_request(
        &self,
        request: &Request,
        token: Option<&Token>,
    ) -> Result<RequestBuilder> {
        // Filled in place, since the builder's setters would copy each header a second time.
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        let headers = outgoing.headers_mut();
        // With room for the token, the user agent, the host and the encoding, and for a body's type and length.
        headers.reserve(self.headers.len() + if request.json.is_some() { 6 } else { 4 });
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.header());
        }
        if let Some(json) = &request.json {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *outgoing.body_mut() = Some(json.clone().into());
        }
        Ok(RequestBuilder::from_parts(self.pools.for_url(&request.url)?, outgoing))
    }

    pub(super) async fn exchange<'a>(
        &self,
        request: &'a Request,
        outgoing: RequestBuilder,
        token: Option<Token>,
    ) -> Result<Incoming<'a>> {
        let span = telemetry::request_span(&request.method, &request.url);
        let outcome = match outgoing.send().instrument(span.clone()).await {
            Ok(response) => {
                span.record("http.response.status_code", i64::from(response.status().as_u16()));
                Incoming::accept(request, response, token).await
            }
            Err(error) => Err(request.failed(error, self.pools.proxies.for_url(&request.url))),
        };
        outcome.inspect_err(|error| telemetry::record_error(&span, error))
    }
}
