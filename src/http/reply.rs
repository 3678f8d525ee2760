//! Reads a reply within limits, and turns a bad one into an error.

use std::time::{Duration, SystemTime};

use reqwest::header::{AsHeaderName, CONTENT_ENCODING, LOCATION, RETRY_AFTER};
use reqwest::{Response, StatusCode};
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde_json::Value;

use super::explanation::{explanation, is_permanent, names_passing_failure};
use super::settings::DEFAULT_MAX_REPLY_BYTES;
use super::{Repeat, Request, Token};
use crate::error::{Error, ErrorKind, Result};
use crate::text::{check_value_count, excerpt, field_at_fault, prefix, read_lossy};

const ERROR_BYTES_READ: usize = 64 * 1024;
const ERROR_BYTES_KEPT: usize = 4 * 1024;

/// A reply whose headers have arrived.
pub(crate) struct Reply<'a> {
    request: &'a Request,
    pub(super) response: Response,
    token: Option<Token>,
    pub(super) body: Vec<u8>,
}

impl<'a> Reply<'a> {
    /// Turns anything but a 2xx into an error.
    pub(super) async fn accept(
        request: &'a Request,
        response: Response,
        token: Option<Token>,
    ) -> Result<Self> {
        let status = response.status();
        let mut reply = Self { request, response, token, body: Vec::new() };
        if status.is_success() {
            return Ok(reply);
        }
        if let Some(location) = reply.header(LOCATION).filter(|_| status.is_redirection()) {
            return Err(Error::new(ErrorKind::Redirect {
                route: request.route(),
                status: status.as_u16(),
                location: reply.quote(location),
            }));
        }
        // The status is enough for the error, so a body that breaks off is used as far as it came.
        let _ = reply.read(ERROR_BYTES_READ).await;
        Err(reply.refusal())
    }

    pub(super) async fn with_body(mut self, limit: usize) -> Result<Self> {
        self.check_encoding()?;
        if self.response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(self.too_large(limit));
        }
        self.read(limit).await?;
        check_value_count(&self.body, limit.div_ceil(DEFAULT_MAX_REPLY_BYTES)).map_err(
            |cause| self.misshapen(".", &cause.to_string()).with_retry_advice(Some(false)),
        )?;
        Ok(self)
    }

    pub(super) fn into_response(self) -> Result<Response> {
        self.check_encoding().map(|()| self.response)
    }

    /// Reqwest removes the header from a body that it decodes. Some servers put a charset there, which is
    /// no compression.
    fn check_encoding(&self) -> Result<()> {
        let encoding = self.header(CONTENT_ENCODING).unwrap_or_default().to_lowercase();
        if !["br", "compress", "deflate", "gzip", "zstd"].iter().any(|name| encoding.contains(name))
        {
            return Ok(());
        }
        let problem = format!("it has the encoding `{encoding}`, which this client cannot decode");
        Err(self.decode_error(".", &problem, &problem).with_retry_advice(Some(false)))
    }

    /// Reads the body, and stops as soon as it passes `limit`.
    async fn read(&mut self, limit: usize) -> Result<()> {
        while let Some(chunk) =
            self.response.chunk().await.map_err(|error| self.request.failed(error))?
        {
            let room = limit.saturating_sub(self.body.len());
            self.body.extend_from_slice(chunk.get(..room).unwrap_or(&chunk));
            if chunk.len() > room {
                return Err(self.too_large(limit));
            }
        }
        Ok(())
    }

    pub(super) fn too_large(&self, limit: usize) -> Error {
        let route = self.request.route();
        let status = self.response.status().as_u16();
        Error::new(ErrorKind::ReplyTooLarge { route, status, limit })
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        read_lossy(&self.body).map_err(|cause| {
            // Tracking the path costs time, so only a reply that failed is read again for it.
            let error = self.misshapen(&field_at_fault::<T>(&self.body), &cause.to_string());
            // An empty body or a web page is a gateway's, and so may pass as a 502 does.
            let is_json = serde_json::from_slice::<IgnoredAny>(&self.body).is_ok();
            let is_repeatable =
                !matches!(self.request.repeat, Repeat::IfNotAccepted | Repeat::Never);
            error.with_retry_advice((!is_json && is_repeatable).then_some(true))
        })
    }

    /// The body as it came.
    pub(crate) fn body(&self) -> &[u8] {
        &self.body
    }

    /// The error for a body of the wrong shape. Its source is a shortened copy of `problem`,
    /// because serde quotes a wrong value in full.
    pub(crate) fn misshapen(&self, path: &str, problem: &str) -> Error {
        self.decode_error(path, &String::from_utf8_lossy(&self.body), problem)
    }

    fn decode_error(&self, path: &str, shown: &str, problem: &str) -> Error {
        Error::new(ErrorKind::Decode {
            route: self.request.route(),
            status: self.response.status().as_u16(),
            path: self.quote(path),
            excerpt: self.quote(shown),
        })
        .caused_by(serde_json::Error::custom(self.quote(problem)))
    }

    /// The error that this reply reports.
    pub(crate) fn refusal(&self) -> Error {
        let status = self.response.status();
        let body = self.redact(&String::from_utf8_lossy(&self.body));
        let json = read_lossy::<Value>(body.as_bytes()).ok();
        let explained = json.as_ref().and_then(explanation);
        let message = match &explained {
            Some(message) => message,
            None if body.trim().is_empty() => status.canonical_reason().unwrap_or("no explanation"),
            None => &body,
        };
        let advice = (self.header("x-should-retry").and_then(|text| text.parse().ok()))
            .or_else(|| is_permanent(prefix(&body, ERROR_BYTES_KEPT)).then_some(false))
            .or_else(|| {
                (status.is_success() && json.as_ref().is_some_and(names_passing_failure))
                    .then_some(true)
            });
        let error = Error::new(ErrorKind::Api {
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
        precise.or_else(|| parse_retry_after(self.header(RETRY_AFTER)?))
    }

    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    fn redact(&self, text: &str) -> String {
        self.token.as_ref().map_or_else(|| text.into(), |token| token.redact(text))
    }

    fn quote(&self, text: &str) -> String {
        excerpt(&self.redact(text))
    }
}

/// Seconds, or an HTTP date.
fn parse_retry_after(value: &str) -> Option<Duration> {
    match value.parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => {
            Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        _ => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
