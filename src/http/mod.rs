//! One request: authorization, time and size limits, retries and error bodies.

mod explanation;
mod reply;
mod request;
mod settings;
mod token;
mod url;

use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};

use crate::error::Result;
pub(crate) use reply::Reply;
pub(crate) use request::Request;
pub(crate) use settings::{Settings, connection_setters};
pub(crate) use token::Token;
pub(crate) use url::BaseUrl;

#[derive(Debug)]
pub(crate) struct Http {
    connector: reqwest::Client,
    token: Option<Token>,
    headers: HeaderMap,
    request_timeout: Duration,
    max_reply_bytes: usize,
}

impl Http {
    pub(crate) fn new(settings: &Settings, token: Option<Token>) -> Result<Self> {
        Ok(Self {
            headers: settings.api_headers()?,
            connector: settings.connector()?,
            token,
            request_timeout: settings.request_timeout,
            max_reply_bytes: settings.max_reply_bytes,
        })
    }

    /// Sends `request`, and reads the reply's body.
    pub(crate) async fn fetch<'a>(&self, request: &'a Request) -> Result<Reply<'a>> {
        let mut reply = self.attempt(request, self.token.clone()).await?;
        reply.read(self.max_reply_bytes).await?;
        Ok(reply)
    }

    /// Sends `request`. Any 2xx is success, whatever its body.
    pub(crate) async fn send(&self, request: &Request) -> Result<()> {
        self.attempt(request, self.token.clone()).await.map(drop)
    }

    async fn attempt<'a>(&self, request: &'a Request, token: Option<Token>) -> Result<Reply<'a>> {
        let outgoing = self.api_request(request, token.as_ref()).timeout(self.request_timeout);
        exchange(request, outgoing, token).await
    }

    fn api_request(&self, request: &Request, token: Option<&Token>) -> RequestBuilder {
        let mut headers = self.headers.clone();
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token.header());
        }
        let mut outgoing = self.connector.request(request.method.clone(), request.url.clone());
        if let Some(json) = &request.json {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            outgoing = outgoing.body(json.clone());
        }
        outgoing.headers(headers)
    }
}

async fn exchange(
    request: &Request,
    outgoing: RequestBuilder,
    token: Option<Token>,
) -> Result<Reply<'_>> {
    let response = outgoing.send().await.map_err(|error| request.failed(error))?;
    Reply::accept(request, response, token).await
}
