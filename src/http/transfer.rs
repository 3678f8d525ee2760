//! Bodies too large to hold, which are timed by their progress and not as a whole.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use reqwest::multipart::{Form, Part};
use reqwest::{Body, Response};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;

use super::sender::exchange;
use super::{Http, NO_TIME_LIMIT, Reply, Request};
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};

/// How far an upload or a download has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes handed to the connection, or written. A retried upload starts again from zero.
    pub transferred: u64,
    /// The file's size, unless storage did not say.
    pub total: Option<u64>,
}

pub(crate) type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

/// The file of a multipart request.
pub(crate) struct FilePart<'a> {
    pub(crate) name: &'a str,
    pub(crate) size: u64,
    pub(crate) on_progress: &'a OnProgress,
}

/// A download whose headers have arrived.
pub(crate) struct IncomingFile<'a> {
    http: &'a Http,
    request: &'a Request,
    response: Response,
}

impl Http {
    /// Sends a file in the field `file`, and reads the reply. `open` is called for each attempt.
    pub(crate) async fn upload<'a, F, S>(
        &self,
        request: &'a Request,
        context: &RunContext,
        file: FilePart<'_>,
        open: impl Fn() -> F,
    ) -> Result<Reply<'a>>
    where
        F: Future<Output = Result<S>>,
        S: Stream<Item = io::Result<Bytes>> + Send + 'static,
    {
        let file = &file;
        let open = &open;
        let attempt = |token: Option<_>| async move {
            let moved = Arc::new(Notify::new());
            let form = file
                .form(open().await?, Arc::clone(&moved))
                .map_err(|error| request.failed(error))?;
            let outgoing =
                self.api_request(request, token.as_ref())?.timeout(NO_TIME_LIMIT).multipart(form);
            let upload = async {
                exchange(request, outgoing, token).await?.with_body(self.max_reply_bytes).await
            };
            let stall =
                async { while timeout(self.stall_timeout, moved.notified()).await.is_ok() {} };
            tokio::select! {
                reply = upload => reply,
                () = stall => Err(self.stalled(request)),
            }
        };
        let outcome = self.retrying(request, context, || self.credentials.authorize(attempt)).await;
        // A server that refuses a file early hangs up, and its 413 is often lost with the connection.
        outcome.map_err(|error| match error.kind() {
            ErrorKind::Transport { .. } => {
                error.with_hint("the file may be too large for the server")
            }
            _ => error,
        })
    }

    /// Starts a download from another host, so with neither the token nor the extra headers.
    pub(crate) async fn download<'a>(
        &'a self,
        request: &'a Request,
        context: &RunContext,
    ) -> Result<IncomingFile<'a>> {
        let attempt = || async {
            let outgoing = self.pools.for_url(&request.url)?.get(request.url.clone());
            let reply = exchange(request, outgoing.timeout(NO_TIME_LIMIT), None);
            timeout(self.stall_timeout, reply).await.map_err(|_| self.stalled(request))?
        };
        let response = self.retrying(request, context, attempt).await?.into_response()?;
        Ok(IncomingFile { http: self, request, response })
    }

    fn stalled(&self, request: &Request) -> Error {
        Error::new(ErrorKind::Stalled { route: request.route(), limit: self.stall_timeout })
    }
}

impl FilePart<'_> {
    fn form(
        &self,
        chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
        moved: Arc<Notify>,
    ) -> reqwest::Result<Form> {
        let on_progress = Arc::clone(self.on_progress);
        let mut progress = Progress { transferred: 0, total: Some(self.size) };
        on_progress(progress);
        let chunks = chunks.inspect_ok(move |chunk| {
            progress.transferred += chunk.len() as u64;
            on_progress(progress);
            moved.notify_one();
        });
        let part = Part::stream_with_length(Body::wrap_stream(chunks), self.size)
            .file_name(self.name.to_owned())
            .mime_str(mime_guess::from_path(self.name).first_or_octet_stream().as_ref())?;
        Ok(Form::new().part("file", part))
    }
}

impl IncomingFile<'_> {
    /// What is still to come, if the server said.
    pub(crate) fn size(&self) -> Option<u64> {
        self.response.content_length()
    }

    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = timeout(self.http.stall_timeout, self.response.chunk()).await;
        chunk
            .map_err(|_| self.http.stalled(self.request))?
            .map_err(|error| self.request.failed(error))
    }
}
