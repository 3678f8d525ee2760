//! Reads a reply of server-sent events. The timeout limits each gap in it, and not the whole.

use std::io::Cursor;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::body::{Body, text};
use super::incoming::{read_body, value_limit};
use super::reply::Reply;
use super::request::Request;
use super::sender::{Http, NO_TIME_LIMIT};
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::text::size_of_text;

/// Most of an event is not kept, so it is the reader that is measured against the limit on values. That
/// takes time, and is done only after events of this size in all.
const SIZE_BETWEEN_MEASUREMENTS: usize = 1_000_000;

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

    /// The size of the JSON that it holds, as a [`ValueLimit`](crate::text::ValueLimit) counts it.
    fn size(&self) -> usize;

    /// The body that the reply would have had, had it not been streamed.
    fn into_body(self) -> Vec<u8>;
}

/// A body as text, in whole lines, so that no character is split.
struct Lines<'a> {
    reply: &'a Reply<'a>,
    body: Body,
    max_gap: Duration,
    max_bytes: usize,
    bytes_read: usize,
    unfinished_line: Vec<u8>,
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
        let no_reply = |elapsed| {
            Error::new(ErrorKind::Transport { route: request.route() }).caused_by(elapsed)
        };
        // An attempt returns `Ok(Err(_))` for an error that must not be retried.
        let attempt = |token: Option<_>| async move {
            let outgoing = self.api_request(request, token.as_ref())?.timeout(NO_TIME_LIMIT);
            let sent = self.exchange(request, outgoing, token);
            let incoming = timeout(self.request_timeout, sent).await.map_err(no_reply)??;
            let (mut reply, body) = incoming.into_parts()?;
            if reply.header(CONTENT_TYPE).is_some_and(|kind| kind.contains("json")) {
                let whole = read_body(&mut reply, body, self.max_reply_bytes);
                let outcome = timeout(self.request_timeout, whole).await;
                outcome.map_err(|elapsed| reply.broke_off(elapsed))??;
                return read(reply).map(Ok);
            }
            let mut reader = new_reader();
            match self.read_events(&mut reply, body, &mut reader).await {
                Err(error) if reader.has_shown_anything() => return Ok(Err(error)),
                outcome => outcome?,
            }
            reply.content = reader.into_body();
            Ok(match value_limit(self.max_reply_bytes).check_text(&reply.content) {
                Ok(()) => read(reply),
                Err(cause) => Err(reply.unreadable(&cause)),
            })
        };
        self.retrying(request, context, || self.credentials.authorize(attempt)).await?
    }

    async fn read_events(
        &self,
        reply: &mut Reply<'_>,
        body: Body,
        reader: &mut impl EventReader,
    ) -> Result<()> {
        let (outcome, last_data) = self.read_until_last_event(reply, body, reader).await?;
        // An error quotes the event that caused it.
        reply.content = last_data.into_bytes();
        match outcome {
            EventOutcome::GoOn | EventOutcome::Done => Ok(()),
            EventOutcome::Refusal => Err(reply.refusal()),
            EventOutcome::Misshapen(problem) => Err(reply.misshapen(".", &problem)),
        }
    }

    /// Returns the outcome and the data of the event that ends the stream.
    async fn read_until_last_event(
        &self,
        reply: &Reply<'_>,
        body: Body,
        reader: &mut impl EventReader,
    ) -> Result<(EventOutcome, String)> {
        let lines = Lines {
            reply,
            body,
            max_gap: self.request_timeout,
            max_bytes: self.max_reply_bytes,
            bytes_read: 0,
            unfinished_line: Vec::new(),
        };
        let pieces = stream::try_unfold(lines, |mut lines| async move {
            Ok::<_, Error>(lines.next().await?.map(|text| (Cursor::new(text), lines)))
        });
        let mut events = SseByteStream::new(pieces).boxed();
        let check_size = |size| {
            value_limit(self.max_reply_bytes)
                .check_size(size)
                .map_err(|cause| reply.unreadable(&cause))
        };
        let mut unmeasured_size = 0;
        loop {
            // Events that have all arrived would otherwise keep the run's timeout from firing.
            tokio::task::coop::consume_budget().await;
            let event = match events.next().await {
                Some(Ok(event)) => event,
                _ if reader.is_complete() => return Ok((EventOutcome::Done, String::new())),
                Some(Err(sse_stream::Error::Body(cause))) => {
                    return Err(cause
                        .downcast()
                        .map_or_else(|other| reply.broke_off(other), |own| *own));
                }
                Some(Err(cause)) => return Err(reply.misshapen(".", &cause.to_string())),
                None => return Err(reply.broke_off("the stream ended before the reply did")),
            };
            let data = event.data.unwrap_or_default();
            let size = size_of_text(data.as_bytes());
            check_size(size)?;
            match event.event.as_deref() {
                Some("error") => return Ok((EventOutcome::Refusal, data)),
                Some("ping" | "keepalive") => {}
                _ if data.trim().is_empty() => {}
                _ => match reader.read(&data) {
                    EventOutcome::GoOn => {}
                    outcome => return Ok((outcome, data)),
                },
            }
            unmeasured_size += size;
            if unmeasured_size > SIZE_BETWEEN_MEASUREMENTS {
                unmeasured_size = 0;
                check_size(reader.size())?;
            }
        }
    }
}

impl Lines<'_> {
    /// Returns one or more lines. A last line with no end is no part of an event, and is left out.
    async fn next(&mut self) -> Result<Option<String>> {
        let reply = self.reply;
        loop {
            let chunk = timeout(self.max_gap, self.body.chunk())
                .await
                .map_err(|elapsed| reply.broke_off(elapsed))?;
            let Some(chunk) = chunk.map_err(|cause| reply.broke_off(cause))? else {
                return Ok(None);
            };
            self.bytes_read += chunk.len();
            if self.bytes_read > self.max_bytes {
                return Err(reply.too_large(self.max_bytes));
            }
            let start = self.unfinished_line.len();
            self.unfinished_line.extend_from_slice(&chunk);
            if let Some(last_end) = chunk.iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) {
                let rest = self.unfinished_line.split_off(start + last_end + 1);
                let lines = std::mem::replace(&mut self.unfinished_line, rest);
                return Ok(Some(with_error_events(
                    text(&lines).map_err(|cause| reply.not_utf8(cause))?,
                )));
            }
        }
    }
}

/// Some servers report a failure in a line that is no field of an event, which a parser skips.
/// This makes such a line an `error` event.
fn with_error_events(lines: &str) -> String {
    let mut rewritten = String::with_capacity(lines.len());
    for line in lines.split_inclusive(['\n', '\r']) {
        let failure =
            line.strip_prefix("error:").or_else(|| line.starts_with(r#"{"error""#).then_some(line));
        if failure.is_some() {
            rewritten += "event: error\ndata:";
        }
        rewritten += failure.unwrap_or(line);
    }
    rewritten
}
