//! A reply's JSON, and the errors that a reply can cause.

use std::mem;
use std::str::Utf8Error;
use std::time::{Duration, SystemTime};

use httpdate::parse_http_date;
use reqwest::header::{AsHeaderName, DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde_json::Value;

use super::body::{lossy_text, text};
use super::explanation::{explanation, is_permanent, names_transient_error};
use super::request::{Request, RetryRule};
use super::token::Token;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::text::{excerpt, field_at_fault, prefix, read_lossy};

pub(super) const ERROR_BYTES_READ: usize = 64 * 1024;
const ERROR_BYTES_KEPT: usize = 4 * 1024;

/// A reply's head, and as much of its body as has been read.
pub(crate) struct Reply<'a> {
    request: &'a Request,
    status: StatusCode,
    pub(super) headers: HeaderMap,
    token: Option<Token>,
    pub(super) content: Vec<u8>,
}

impl<'a> Reply<'a> {
    /// Takes the headers out of `response`.
    pub(super) fn new(request: &'a Request, response: &mut Response, token: Option<Token>) -> Self {
        let headers = mem::take(response.headers_mut());
        Self { request, status: response.status(), headers, token, content: Vec::new() }
    }

    pub(crate) fn text(&self) -> Result<&str> {
        text(&self.content).map_err(|cause| self.with_gateway_advice(self.not_utf8(cause)))
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse(self.text()?)
    }

    /// As [`json`](Self::json), for a field that is needed even if another one is not UTF-8.
    pub(crate) fn lossy_json<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse(&lossy_text(&self.content))
    }

    fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        read_lossy(text).map_err(|cause| {
            // Tracking the path costs time, so only a reply that failed is read again for it.
            self.with_gateway_advice(self.misshapen(&field_at_fault::<T>(text), &cause.to_string()))
        })
    }

    /// An empty body or a web page is a gateway's, and so is as transient as a 502.
    fn with_gateway_advice(&self, error: Error) -> Error {
        let is_json = serde_json::from_str::<IgnoredAny>(&lossy_text(&self.content)).is_ok();
        let is_repeatable =
            !matches!(self.request.retry_rule, RetryRule::IfNotAccepted | RetryRule::Never);
        error.with_retry_advice((!is_json && is_repeatable).then_some(true))
    }

    /// An error that this reply has caused.
    pub(super) fn error(&self, kind: ErrorKind) -> Error {
        let ids = ["x-request-id", "request-id"].into_iter().filter_map(|name| self.header(name));
        Error::new(kind).with_request_id(ids.map(|id| self.quote(id)).find(|id| !id.is_empty()))
    }

    pub(super) fn broke_off(&self, cause: impl Into<BoxError>) -> Error {
        self.error(ErrorKind::Transport { route: self.request.route() }).caused_by(cause)
    }

    pub(super) fn too_large(&self, limit: usize) -> Error {
        let kind = ErrorKind::ReplyTooLarge {
            route: self.request.route(),
            status: self.status.as_u16(),
            limit,
        };
        self.error(kind).with_hint("raise `max_reply_bytes` if that is expected")
    }

    pub(super) fn not_utf8(&self, cause: Utf8Error) -> Error {
        self.decode_error(".", "it is not UTF-8").caused_by(cause)
    }

    /// The error for a body that is refused as a whole, as it would be again.
    pub(super) fn unreadable(&self, problem: &impl ToString) -> Error {
        self.decode_error(".", &problem.to_string()).with_retry_advice(Some(false))
    }

    /// The error for a body of the wrong shape. Its source is a shortened copy of `problem`,
    /// because serde quotes a wrong value in full.
    pub(crate) fn misshapen(&self, path: &str, problem: &str) -> Error {
        let start = self.content.get(..ERROR_BYTES_READ).unwrap_or(&self.content);
        self.decode_error(path, &lossy_text(start))
            .caused_by(serde_json::Error::custom(self.quote(problem)))
    }

    fn decode_error(&self, path: &str, shown: &str) -> Error {
        self.error(ErrorKind::Decode {
            route: self.request.route(),
            status: self.status.as_u16(),
            path: self.quote(path),
            excerpt: self.quote(shown),
        })
    }

    /// The error that this reply reports.
    pub(crate) fn refusal(&self) -> Error {
        let status = self.status;
        let body = self.redact(&lossy_text(&self.content));
        let json = read_lossy::<Value>(&body).ok();
        let explained = json.as_ref().and_then(explanation);
        let message = match &explained {
            Some(message) => message,
            None if body.trim().is_empty() => status.canonical_reason().unwrap_or("no explanation"),
            None => &body,
        };
        let advice = (self.header("x-should-retry").and_then(|text| text.parse().ok()))
            .or_else(|| is_permanent(prefix(&body, ERROR_BYTES_KEPT)).then_some(false))
            .or_else(|| {
                (status.is_success() && json.as_ref().is_some_and(names_transient_error))
                    .then_some(true)
            });
        let error = self
            .error(ErrorKind::Api {
                route: self.request.route(),
                status: status.as_u16(),
                message: self.quote(message),
                body: prefix(&body, ERROR_BYTES_KEPT).into(),
                retry_after: self.retry_after(),
            })
            .with_retry_advice(advice);
        let path = self.request.url.path();
        match status {
            StatusCode::NOT_FOUND if path.contains("/api/api/") => error.with_hint(
                "remove `/api` from the end of the base URL, unless the server is under that path",
            ),
            StatusCode::NOT_FOUND if path.contains("/api/tasks/api/") => {
                error.with_hint("remove `/api/tasks` from the end of the base URL")
            }
            _ => error,
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        let millis = self.header("retry-after-ms").and_then(|text| text.parse::<f64>().ok());
        let precise = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1e3).ok());
        precise.or_else(|| parse_retry_after(self.header(RETRY_AFTER)?, self.header(DATE)))
    }

    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn redact(&self, text: &str) -> String {
        self.token.as_ref().map_or_else(|| text.into(), |token| token.redact(text))
    }

    pub(super) fn quote(&self, text: &str) -> String {
        excerpt(&self.redact(text))
    }
}

/// Seconds, or an HTTP date. That counts from the reply's own `date`, since our clock may be off.
fn parse_retry_after(value: &str, date: Option<&str>) -> Option<Duration> {
    match value.parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => {
            Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        _ => {
            let sent = date.and_then(|date| parse_http_date(date).ok());
            parse_http_date(value).ok()?.duration_since(sent.unwrap_or_else(SystemTime::now)).ok()
        }
    }
}
