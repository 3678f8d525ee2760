//! Bodies too large to hold, which are timed by their progress and not as a whole.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use reqwest::multipart::{Form, Part};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;

use super::body::Body;
use super::reply::Reply;
use super::request::Request;
use super::sender::{Http, NO_TIME_LIMIT};
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};

/// Twice the service's largest file. A compressed download could otherwise expand without end.
const MAX_DOWNLOAD_BYTES: usize = 2 << 30;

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
    reply: Reply<'a>,
    body: Body,
    bytes_read: u64,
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
                .map_err(|error| request.failed(error, None))?;
            let outgoing =
                self.api_request(request, token.as_ref())?.timeout(NO_TIME_LIMIT).multipart(form);
            let upload = async {
                self.exchange(request, outgoing, token)
                    .await?
                    .read_whole(self.max_reply_bytes)
                    .await
            };
            let stall =
                async { while timeout(self.stall_timeout, moved.notified()).await.is_ok() {} };
            tokio::select! {
                reply = upload => reply,
                () = stall => Err(Error::new(self.stalled(request))),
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
            let reply = self.exchange(request, outgoing.timeout(NO_TIME_LIMIT), None);
            timeout(self.stall_timeout, reply)
                .await
                .map_err(|_| Error::new(self.stalled(request)))?
        };
        let (reply, body) = self.retrying(request, context, attempt).await?.into_parts()?;
        let file = IncomingFile { http: self, request, reply, body, bytes_read: 0 };
        file.check_size(file.size().unwrap_or_default()).map(|()| file)
    }

    fn stalled(&self, request: &Request) -> ErrorKind {
        ErrorKind::Stalled { route: request.route(), limit: self.stall_timeout }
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
        let part = Part::stream_with_length(reqwest::Body::wrap_stream(chunks), self.size)
            .file_name(self.name.to_owned())
            .mime_str(mime_guess::from_path(self.name).first_or_octet_stream().as_ref())?;
        Ok(Form::new().part("file", part))
    }
}

impl IncomingFile<'_> {
    /// What is still to come, if the server said.
    pub(crate) fn size(&self) -> Option<u64> {
        self.body.size()
    }

    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = timeout(self.http.stall_timeout, self.body.chunk()).await;
        let chunk = chunk.map_err(|_| self.reply.error(self.http.stalled(self.request)))?;
        let chunk = chunk.map_err(|cause| self.reply.broke_off(cause))?;
        self.bytes_read += chunk.as_ref().map_or(0, Bytes::len) as u64;
        self.check_size(self.bytes_read).map(|()| chunk)
    }

    fn check_size(&self, size: u64) -> Result<()> {
        if size <= MAX_DOWNLOAD_BYTES as u64 {
            return Ok(());
        }
        Err(self.reply.too_large(MAX_DOWNLOAD_BYTES).with_hint("a download may have at most 2 GiB"))
    }
}
