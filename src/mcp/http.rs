//! An MCP server over streamable HTTP.
//!
//! Rmcp sends a request again only if the server refused it for its session (HTTP 404 or 400), and then
//! after a new handshake. A broken stream of events is resumed, which does not repeat its request.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::{BoxedSseResponse, ExponentialBackoff};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpPostResponse as Posted,
};
use secrecy::ExposeSecret;

use super::inbox::Inbox;
use super::post::{Event, SESSION_HEADER, post};
use super::request_failure::{HttpError, TooLarge};
use crate::error::{Error, Result, with_causes};
use crate::http::{Pools, Settings, Token, parse_header};

/// With waits that double, a dead server fails its calls after about four seconds.
const RESUME_ATTEMPTS: usize = 4;
const FIRST_RESUME_WAIT: Duration = Duration::from_millis(250);
const OLD_TRANSPORT_PROBE_LIMIT: Duration = Duration::from_secs(2);
const PROTOCOL_HEADERS: [&str; 5] =
    ["accept", "content-type", "last-event-id", "mcp-protocol-version", SESSION_HEADER];
/// Replacing a shorter value, such as `1`, would shred a message.
const SHORTEST_SECRET: usize = 4;

type Headers = HashMap<HeaderName, HeaderValue>;

pub(super) struct Endpoint {
    client: Client,
    url: Url,
    headers: Headers,
    pub(super) proxy_hint: Option<String>,
}

/// Reqwest's client, with every reply passed through an [`Inbox`].
#[derive(Clone)]
pub(super) struct CheckedClient {
    client: Client,
    inbox: Arc<Inbox>,
}

impl Endpoint {
    pub(super) fn new(url: &str, token: Option<&Token>, settings: &Settings) -> Result<Self> {
        let url = Url::parse(url).map_err(|error| {
            Error::invalid_input("the MCP server's URL is not valid").caused_by(error)
        })?;
        let mut headers = Headers::from_iter(token.map(|token| (AUTHORIZATION, token.header())));
        for (name, value) in &settings.headers {
            let (name, value) = parse_header(name, value.expose_secret())?;
            if PROTOCOL_HEADERS.contains(&name.as_str()) {
                return Err(Error::invalid_input(format!(
                    "the header `{name}` is set by the protocol"
                )));
            }
            headers.insert(name, value);
        }
        let pools = Pools::new(settings)?;
        Ok(Self { client: pools.for_url(&url)?, proxy_hint: pools.proxy_hint(&url), url, headers })
    }

    pub(super) fn transport(
        &self,
        inbox: &Arc<Inbox>,
    ) -> StreamableHttpClientTransport<CheckedClient> {
        let mut resumes = ExponentialBackoff::default();
        resumes.max_times = Some(RESUME_ATTEMPTS);
        resumes.base_duration = FIRST_RESUME_WAIT;
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str());
        config.custom_headers.clone_from(&self.headers);
        // A call that waited in rmcp would use up its timeout unsent, and then count as in doubt.
        config.max_concurrent_requests = usize::MAX;
        config.retry_config = Arc::new(resumes);
        let client = CheckedClient { client: self.client.clone(), inbox: Arc::clone(inbox) };
        StreamableHttpClientTransport::with_client(client, config)
    }

    /// Whether this is a server of the older HTTP+SSE transport, which opens with an `endpoint` event.
    pub(super) async fn speaks_old_transport(&self) -> bool {
        let first_chunk = async {
            let request = self
                .client
                .get(self.url.clone())
                .headers(HeaderMap::from_iter(self.headers.clone()));
            let request =
                request.header(ACCEPT, "text/event-stream").timeout(OLD_TRANSPORT_PROBE_LIMIT);
            request.send().await?.chunk().await
        };
        let chunk = first_chunk.await.ok().flatten().unwrap_or_default();
        String::from_utf8_lossy(&chunk).replace(' ', "").contains("event:endpoint")
    }

    /// Takes the headers' values and the URL's query out of `text`, since servers echo them.
    pub(super) fn redact(&self, text: &str) -> String {
        let values = self.headers.values().filter_map(|value| value.to_str().ok());
        let without_scheme =
            values.map(|value| value.split_once(' ').map_or(value, |(_, secret)| secret));
        let secrets =
            without_scheme.chain(self.url.query()).filter(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.fold(text.into(), |text, secret| text.replace(secret, "[secret]"))
    }
}

impl CheckedClient {
    fn checked(&self, events: BoxedSseResponse, request: Option<RequestId>) -> BoxedSseResponse {
        let inbox = Arc::clone(&self.inbox);
        let events = events.map(move |event| {
            let (mut event, problem) = match event {
                Ok(event) => (event, None),
                // Rmcp would report only that the stream closed. Its own error of this kind has no public
                // type. If it is reworded, the call still counts as one that may have run.
                Err(error) if with_causes(&error).contains("maximum size") => {
                    (Event::default(), Some(TooLarge.to_string()))
                }
                Err(error) => return Err(error),
            };
            if let Some(problem) = problem {
                event.data = inbox.fail(request.clone(), problem);
            } else if event.event.as_deref().is_none_or(|name| ["", "message"].contains(&name)) {
                event.data = event.data.and_then(|data| inbox.admit(&data, request.as_ref()));
            }
            Ok(event)
        });
        events.boxed()
    }
}

impl StreamableHttpClient for CheckedClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<Posted, HttpError> {
        let JsonRpcMessage::Request(request) = &message else {
            let posted = self.client.post_message(uri, message, session, auth, headers).await;
            self.inbox.note_delivery();
            return posted;
        };
        let mut outgoing = self.client.post(&*uri).headers(HeaderMap::from_iter(headers));
        if let Some(session) = &session {
            outgoing = outgoing.header(SESSION_HEADER, &**session);
        }
        let posted = post(
            outgoing.body(serde_json::to_vec(&message)?),
            request.id.clone(),
            session.is_some(),
        )
        .await;
        self.inbox.note_delivery();
        Ok(match posted? {
            Posted::Json(JsonRpcMessage::Error(reply), session) => {
                self.inbox.note_error(&reply.error);
                Posted::Json(JsonRpcMessage::Error(reply), session)
            }
            Posted::Sse(events, session) => {
                Posted::Sse(self.checked(events, Some(request.id.clone())), session)
            }
            other => other,
        })
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        Ok(self.checked(
            self.client.get_stream(uri, session, last_event_id, auth, headers).await?,
            None,
        ))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.client.delete_session(uri, session, auth, headers).await
    }
}
