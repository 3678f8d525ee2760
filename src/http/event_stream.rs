//! Reads a reply of server-sent events. The timeout limits each gap in it, and not the whole.

use std::io::Cursor;

use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::sender::exchange;
use super::{Http, NO_TIME_LIMIT, Reply, Request};
use crate::context::RunContext;
use crate::error::{Error, Result};
use crate::text::check_value_count;

/// What a reader makes of one event.
pub(crate) enum EventOutcome {
    GoOn,
    Done,
    /// The event reports the server's failure.
    Refusal,
    Misshapen(String),
}

/// Collects the events of one attempt.
pub(crate) trait EventReader {
    fn read(&mut self, data: &str) -> EventOutcome;

    /// Whether the stream may end here.
    fn is_complete(&self) -> bool;

    /// Whether the application has seen a part, so that a second attempt would show it twice.
    fn has_shown_anything(&self) -> bool;

    /// The body that the reply would have had, had it not been streamed.
    fn into_body(self) -> Vec<u8>;
}

impl Http {
    /// Sends `request`, and reads its events. A server that answers with plain JSON is read whole.
    pub(crate) async fn fetch_events<'a, R: EventReader, T>(
        &self,
        request: &'a Request,
        context: &RunContext,
        new_reader: impl Fn() -> R,
        read: impl Fn(Reply<'a>) -> Result<T> + Copy,
    ) -> Result<T> {
        let new_reader = &new_reader;
        // An attempt gives `Ok(Err(_))` for an error that must not be retried.
        let attempt = |token: Option<_>| async move {
            let outgoing = self.api_request(request, token.as_ref())?.timeout(NO_TIME_LIMIT);
            let sent = exchange(request, outgoing, token);
            let mut reply = timeout(self.request_timeout, sent)
                .await
                .map_err(|elapsed| request.broke_off(elapsed))??;
            if reply.header(CONTENT_TYPE).is_some_and(|kind| kind.contains("json")) {
                let whole = timeout(self.request_timeout, reply.with_body(self.max_reply_bytes));
                return whole
                    .await
                    .map_err(|elapsed| request.broke_off(elapsed))?
                    .and_then(read)
                    .map(Ok);
            }
            let mut reader = new_reader();
            match self.read_events(request, &mut reply, &mut reader).await {
                Err(error) if reader.has_shown_anything() => return Ok(Err(error)),
                outcome => outcome?,
            }
            reply.body = reader.into_body();
            Ok(check_value_count(&reply.body, 1)
                .map_err(|cause| reply.misshapen(".", &cause.to_string()))
                .and_then(|()| read(reply)))
        };
        self.retrying(request, context, || self.credentials.authorize(attempt)).await?
    }

    async fn read_events(
        &self,
        request: &Request,
        reply: &mut Reply<'_>,
        reader: &mut impl EventReader,
    ) -> Result<()> {
        let (reading, data) = {
            let chunks = stream::try_unfold((&mut *reply, 0), |(reply, size)| async move {
                let chunk = timeout(self.request_timeout, reply.response.chunk())
                    .await
                    .map_err(|elapsed| request.broke_off(elapsed))?;
                let Some(chunk) = chunk.map_err(|error| request.failed(error))? else {
                    return Ok(None);
                };
                let size = size + chunk.len();
                if size > self.max_reply_bytes {
                    Err(reply.too_large(self.max_reply_bytes))
                } else {
                    Ok(Some((chunk, (reply, size))))
                }
            });
            let mut line_start = Vec::new();
            let chunks = chunks.map_ok(move |chunk| with_error_events(&chunk, &mut line_start));
            let mut events = SseByteStream::new(chunks).boxed();
            loop {
                // Events that have all arrived would otherwise keep the run's timeout from firing.
                tokio::task::coop::consume_budget().await;
                let event = match events.next().await {
                    Some(Ok(event)) => event,
                    _ if reader.is_complete() => return Ok(()),
                    Some(Err(sse_stream::Error::Body(cause))) => {
                        return Err(cause
                            .downcast::<Error>()
                            .map_or_else(|other| request.broke_off(other), |own| *own));
                    }
                    Some(Err(cause)) => {
                        break (EventOutcome::Misshapen(cause.to_string()), String::new());
                    }
                    None => return Err(request.broke_off("the stream ended before the reply did")),
                };
                let data = event.data.unwrap_or_default();
                match event.event.as_deref() {
                    Some("error") => break (EventOutcome::Refusal, data),
                    Some("ping" | "keepalive") => {}
                    _ if data.trim().is_empty() => {}
                    _ => match reader.read(&data) {
                        EventOutcome::GoOn => {}
                        reading => break (reading, data),
                    },
                }
            }
        };
        reply.body = data.into_bytes();
        match reading {
            EventOutcome::GoOn | EventOutcome::Done => Ok(()),
            EventOutcome::Refusal => Err(reply.refusal()),
            EventOutcome::Misshapen(problem) => Err(reply.misshapen(".", &problem)),
        }
    }
}

/// Some servers report a failure in a line that is no field of an event, which a parser skips.
/// This makes such a line an `error` event. `line_start` is carried from chunk to chunk.
fn with_error_events(chunk: &[u8], line_start: &mut Vec<u8>) -> Cursor<Vec<u8>> {
    const BARE_JSON: &[u8] = br#"{"error""#;
    let mut rewritten = Vec::with_capacity(chunk.len());
    for &byte in chunk {
        rewritten.push(byte);
        if matches!(byte, b'\n' | b'\r') {
            line_start.clear();
        } else if line_start.len() < BARE_JSON.len() {
            line_start.push(byte);
            match line_start.as_slice() {
                b"error:" => rewritten.extend(b"\nevent: error\ndata:"),
                BARE_JSON => rewritten.extend([b"\nevent: error\ndata:", BARE_JSON].concat()),
                _ => {}
            }
        }
    }
    Cursor::new(rewritten)
}
