//! One request: authorization, time and size limits, retries and error bodies.

mod connectors;
mod credentials;
mod explanation;
mod observer;
mod reply;
mod request;
mod retry;
mod settings;
mod token;
mod transfer;
mod url;

use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use tokio::time::timeout;
use tracing::{Instrument, field};

use crate::error::Result;
use crate::stop::fired;
use connectors::Connectors;
use credentials::Credentials;
pub(crate) use credentials::TokenProvider;
pub(crate) use observer::Observer;
pub(crate) use reply::Reply;
pub(crate) use request::{Repeat, Request};
use retry::Retries;
pub use retry::RetryPolicy;
pub(crate) use settings::{Settings, connection_setters};
pub(crate) use token::Token;
pub use transfer::Progress;
pub(crate) use transfer::{FilePart, OnProgress};
pub(crate) use url::BaseUrl;

pub(crate) struct Http {
    connectors: Connectors,
    credentials: Credentials,
    headers: HeaderMap,
    retry: RetryPolicy,
    request_timeout: Duration,
    stall_timeout: Duration,
    max_reply_bytes: usize,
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
            connectors: Connectors::new(settings)?,
            credentials: Credentials::new(token, provider, settings.request_timeout),
            retry: settings.retry.clone(),
            request_timeout: settings.request_timeout,
            stall_timeout: settings.stall_timeout,
            max_reply_bytes: settings.max_reply_bytes,
        })
    }

    pub(crate) fn retry_policy(&self) -> &RetryPolicy {
        &self.retry
    }

    /// Sends `request`, and reads the reply's body.
    pub(crate) async fn fetch<'a>(
        &self,
        request: &'a Request,
        observer: &Observer,
    ) -> Result<Reply<'a>> {
        let attempt = |token| async move {
            self.attempt(request, token).await?.with_body(self.max_reply_bytes).await
        };
        self.retrying(request, observer, || self.credentials.authorize(attempt)).await
    }

    /// Sends `request`. Any 2xx is success, whatever its body.
    pub(crate) async fn send(&self, request: &Request, observer: &Observer) -> Result<()> {
        let attempt = |token| async move { self.attempt(request, token).await.map(drop) };
        self.retrying(request, observer, || self.credentials.authorize(attempt)).await
    }

    async fn retrying<T, F>(
        &self,
        request: &Request,
        observer: &Observer,
        attempt: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retries = None;
        loop {
            let error = match attempt().await {
                Ok(reply) => {
                    observer.replace_failure(None);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            observer.failed(&error);
            let retries = retries.get_or_insert_with(|| Retries::new(&self.retry, request.repeat));
            let Some(delay) = retries.delay_after(&error) else {
                return Err(error);
            };
            request.check_halt()?;
            observer.retrying(&error, delay);
            let _ = timeout(delay, fired(request.halt.as_ref())).await;
        }
    }

    async fn attempt<'a>(&self, request: &'a Request, token: Option<Token>) -> Result<Reply<'a>> {
        request.check_halt()?;
        let outgoing = self.api_request(request, token.as_ref()).timeout(self.request_timeout);
        exchange(request, outgoing, token).await
    }

    fn api_request(&self, request: &Request, token: Option<&Token>) -> RequestBuilder {
        // Filled in place: the builder's setters would copy each header a second time.
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        let headers = outgoing.headers_mut();
        *headers = self.headers.clone();
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.header());
        }
        if let Some(json) = &request.json {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *outgoing.body_mut() = Some(json.clone().into());
        }
        RequestBuilder::from_parts(self.connectors.for_url(&request.url).clone(), outgoing)
    }
}

async fn exchange(
    request: &Request,
    outgoing: RequestBuilder,
    token: Option<Token>,
) -> Result<Reply<'_>> {
    let span = tracing::debug_span!(
        "request",
        http.request.method = request.method.as_str(),
        url.path = request.url.path(),
        http.response.status_code = field::Empty,
    );
    let sent = outgoing.send().instrument(span.clone()).await;
    let response = sent.map_err(|error| request.failed(error))?;
    span.record("http.response.status_code", response.status().as_u16());
    Reply::accept(request, response, token).await
}
