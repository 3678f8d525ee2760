//! Accepts a reply by its status, and reads its body within the limits.

use reqwest::Response;
use reqwest::header::LOCATION;

use super::body::Body;
use super::reply::{ERROR_BYTES_READ, Reply};
use super::request::Request;
use super::settings::DEFAULT_MAX_REPLY_BYTES;
use super::token::Token;
use crate::error::{ErrorKind, Result};
use crate::text::ValueLimit;

/// A reply with a 2xx status, whose body has not been read.
pub(super) struct Incoming<'a> {
    reply: Reply<'a>,
    response: Response,
}

impl<'a> Incoming<'a> {
    /// Turns anything but a 2xx into an error.
    pub(super) async fn accept(
        request: &'a Request,
        mut response: Response,
        token: Option<Token>,
    ) -> Result<Self> {
        let status = response.status();
        let mut reply = Reply::new(request, &mut response, token);
        if status.is_success() {
            return Ok(Self { reply, response });
        }
        if let Some(location) = reply.header(LOCATION).filter(|_| status.is_redirection()) {
            return Err(reply.error(ErrorKind::Redirect {
                route: request.route(),
                status: status.as_u16(),
                location: reply.quote(location),
            }));
        }
        // The status is enough for the error, so a body that breaks off is used as far as it came.
        if let Ok(body) = Body::new(response, &reply.headers) {
            let _ = read_up_to(&mut reply, body, ERROR_BYTES_READ).await;
        }
        Err(reply.refusal())
    }

    /// For a body that is read piece by piece.
    pub(super) fn into_parts(self) -> Result<(Reply<'a>, Body)> {
        let Self { reply, response } = self;
        match Body::new(response, &reply.headers) {
            Ok(body) => Ok((reply, body)),
            Err(unknown) => Err(reply.unreadable(&unknown)),
        }
    }

    pub(super) async fn read_whole(self, limit: usize) -> Result<Reply<'a>> {
        let (mut reply, body) = self.into_parts()?;
        read_body(&mut reply, body, limit).await?;
        Ok(reply)
    }
}

/// Reads all of `body` into `reply`, within the limits on its bytes and its values.
pub(super) async fn read_body(reply: &mut Reply<'_>, body: Body, limit: usize) -> Result<()> {
    if body.size().is_some_and(|size| size > limit as u64) {
        return Err(reply.too_large(limit));
    }
    read_up_to(reply, body, limit).await?;
    value_limit(limit).check_text(&reply.content).map_err(|cause| reply.unreadable(&cause))
}

/// The limit on a reply's values grows with that on its bytes.
pub(super) fn value_limit(max_reply_bytes: usize) -> ValueLimit {
    ValueLimit::times(max_reply_bytes.div_ceil(DEFAULT_MAX_REPLY_BYTES))
}

/// Reads the body, and stops as soon as it passes `limit`.
async fn read_up_to(reply: &mut Reply<'_>, mut body: Body, limit: usize) -> Result<()> {
    while let Some(chunk) = body.chunk().await.map_err(|cause| reply.broke_off(cause))? {
        let room = limit.saturating_sub(reply.content.len());
        reply.content.extend_from_slice(chunk.get(..room).unwrap_or(&chunk));
        if chunk.len() > room {
            return Err(reply.too_large(limit));
        }
    }
    Ok(())
}
