//! Sends one request to an MCP server over HTTP, and reads its reply.
//!
//! Rmcp's own client drops the status of a reply that has a JSON-RPC error, and only the status tells
//! whether a call may have run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, mem};

use futures_util::{StreamExt, TryStream, TryStreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, StatusCode};
use rmcp::model::{JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{SseError, StreamableHttpPostResponse as Posted};
use sse_stream::SseByteStream;
use tokio_util::bytes::Bytes;

use super::inbox::{stray_error, unusable_reply};
use super::request_failure::{HttpError, MAX_REPLY_BYTES, RefusalStatus, TooLarge};
use crate::error::BoxError;
use crate::http::{Body, lossy_text};
use crate::text::{excerpt, read_lossy};

pub(super) const SESSION_HEADER: &str = "mcp-session-id";

/// Rmcp's server-sent event. It does not export the type, which is from another version of `sse-stream`.
pub(super) type Event = <BoxedSseResponse as TryStream>::Ok;

/// `request` has the message with this `id` as its body.
pub(super) async fn post(
    request: RequestBuilder,
    id: RequestId,
    has_session: bool,
) -> Result<Posted, HttpError> {
    let request = request.header(ACCEPT, "text/event-stream, application/json");
    let mut response = request.header(CONTENT_TYPE, "application/json").send().await?;
    let headers = mem::take(response.headers_mut());
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.to_owned());
    let status = response.status();
    let body = Body::new(response, &headers).map_err(io::Error::other)?;
    let session = header(SESSION_HEADER);
    let kind = header("content-type");
    let is_of_kind =
        |wanted| kind.as_ref().is_some_and(|kind| kind.to_lowercase().starts_with(wanted));
    let message = match status {
        // With a session, the reply may still come on that session's own stream.
        StatusCode::ACCEPTED | StatusCode::NO_CONTENT if has_session => {
            return Ok(Posted::Accepted);
        }
        StatusCode::ACCEPTED | StatusCode::NO_CONTENT => {
            unusable_reply(id, "it sent no reply".into())
        }
        _ if !status.is_success() => {
            refusal(status, &read_whole(body).await.unwrap_or_default(), &id, has_session)?
        }
        _ if is_of_kind("text/event-stream") => return Ok(Posted::Sse(events(body), session)),
        _ if is_of_kind("application/json") => reply_to(id, &read_whole(body).await?),
        _ => return Err(HttpError::UnexpectedContentType(kind)),
    };
    Ok(Posted::Json(message, session))
}

async fn read_whole(mut body: Body) -> Result<String, HttpError> {
    let mut content = Vec::new();
    while let Some(chunk) = body.chunk().await.map_err(io::Error::other)? {
        content.extend(chunk);
        if content.len() > MAX_REPLY_BYTES {
            return Err(io::Error::other(TooLarge).into());
        }
    }
    Ok(lossy_text(&content).into())
}

/// The JSON body of a POST is the only reply that its request will get.
fn reply_to(id: RequestId, body: &str) -> ServerJsonRpcMessage {
    let problem = match read_lossy(body) {
        Ok(message) if answers(&message, &id) => return message,
        Ok(JsonRpcMessage::Error(reply)) => stray_error(&reply.error),
        Ok(_) => "its reply cannot be read as the one to this request".into(),
        Err(_) => format!("its reply cannot be read: {}", excerpt(body)),
    };
    unusable_reply(id, problem)
}

fn answers(message: &ServerJsonRpcMessage, id: &RequestId) -> bool {
    let named = match message {
        JsonRpcMessage::Response(reply) => Some(&reply.id),
        JsonRpcMessage::Error(reply) => reply.id.as_ref(),
        _ => None,
    };
    named.is_some_and(|named| named.to_string() == id.to_string())
}

/// Returns the server's error if that is its answer to the request, which it has not carried out.
fn refusal(
    status: StatusCode,
    body: &str,
    id: &RequestId,
    has_session: bool,
) -> Result<ServerJsonRpcMessage, HttpError> {
    let message: Option<ServerJsonRpcMessage> = read_lossy(body).ok();
    let detail = match &message {
        Some(JsonRpcMessage::Error(reply)) => reply.error.message.to_string(),
        _ => body.into(),
    };
    // The TypeScript and Python SDKs refuse an unknown session with 400. It is the status that makes a
    // second try safe. The words only tell whether a new handshake would help.
    let names_session =
        ["session", "not initialized"].iter().any(|words| detail.to_lowercase().contains(words));
    match (status.as_u16(), message) {
        (404, _) if has_session => Err(HttpError::SessionExpired),
        (400, _) if has_session && names_session => Err(HttpError::SessionExpired),
        (400 | 402 | 404..=407 | 409..=423 | 425..=428, Some(message)) if answers(&message, id) => {
            Ok(message)
        }
        (status, _) => Err(io::Error::other(RefusalStatus { status, detail }).into()),
    }
}

fn events(body: Body) -> BoxedSseResponse {
    let size_of_event = Arc::new(AtomicUsize::new(0));
    let size = Arc::clone(&size_of_event);
    let chunks = stream::try_unfold(body, |mut body| async {
        Ok(body.chunk().await.map_err(io::Error::other)?.map(|chunk| (chunk, body)))
    });
    let chunks = chunks.map(move |chunk: io::Result<Bytes>| {
        let chunk = chunk?;
        let is_too_large = size.fetch_add(chunk.len(), Relaxed) + chunk.len() > MAX_REPLY_BYTES;
        if is_too_large { Err(io::Error::other(TooLarge)) } else { Ok(chunk) }
    });
    let events = SseByteStream::new(chunks).map_err(|error| SseError::Body(BoxError::from(error)));
    #[expect(
        clippy::field_reassign_with_default,
        reason = "rmcp does not export the struct's name"
    )]
    let events = events.map_ok(move |event| {
        size_of_event.store(0, Relaxed);
        let mut copy = Event::default();
        copy.event = event.event;
        copy.data = event.data;
        copy.id = event.id;
        copy.retry = event.retry;
        copy
    });
    events.boxed()
}
