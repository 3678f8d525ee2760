//! `POST /api/files`.

use std::ffi::OsStr;
use std::fmt;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::fs::{self, File};
use tokio::io::AsyncReadExt;
use tokio_util::bytes::Bytes;
use tokio_util::either::Either;
use tokio_util::io::ReaderStream;

use super::Client;
use crate::context::RunContext;
use crate::error::{Error, Result};
use crate::http::{FilePart, OnProgress, Progress, Request, RetryRule};
use crate::task::Item;
use crate::text::excerpt;

/// The service's "1 GB", read as the larger of the two that it can mean.
const MAX_FILE_BYTES: u64 = 1 << 30;
const CHUNK_BYTES: usize = 64 * 1024;

impl Client {
    /// Starts an upload of the file at `path`, which is streamed from disk.
    ///
    /// ```
    /// use aist_client::{TaskRequest, text_input};
    ///
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// # let service = aist_client::testing::FakeService::start(Default::default()).await;
    /// # let client = service.client_builder().build()?;
    /// # let file = tempfile::NamedTempFile::with_suffix(".pdf").unwrap();
    /// # let path = file.path();
    /// let report = client
    ///     .upload_file(path)
    ///     .on_progress(|progress| println!("{} bytes", progress.transferred))
    ///     .send()
    ///     .await?;
    /// let request = TaskRequest::new(1, [text_input("Summarize this."), report]);
    /// # Ok(()) }
    /// ```
    pub fn upload_file(&self, path: impl AsRef<Path>) -> Upload {
        let path = path.as_ref();
        let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        Upload::new(self, name.into(), Source::Path(path.into()))
    }

    /// Starts an upload of `content`. The extension of `name` tells the service its type.
    pub fn upload_bytes(&self, name: impl Into<String>, content: impl Into<Vec<u8>>) -> Upload {
        Upload::new(self, name.into(), Source::Bytes(content.into().into()))
    }
}

/// An upload that has not been sent; see [`Client::upload_file`].
#[must_use = "nothing is uploaded until `send` is awaited"]
pub struct Upload {
    client: Client,
    name: String,
    source: Source,
    on_progress: OnProgress,
}

enum Source {
    Path(PathBuf),
    Bytes(Bytes),
}

impl Upload {
    fn new(client: &Client, name: String, source: Source) -> Self {
        Self { client: client.clone(), name, source, on_progress: Arc::new(|_| ()) }
    }

    /// Sends the file under this name instead of its own.
    pub fn file_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Called at the start and after each piece. It must not block.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Arc::new(observer);
        self
    }

    /// Uploads the file, and returns the item to put in a [`TaskRequest`](crate::TaskRequest). It is
    /// repeated only if it surely was not accepted.
    ///
    /// # Errors
    ///
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput), before anything is sent, for a file over
    ///   1 GiB, a folder, or a name that is blank or has control characters.
    /// - [`Io`](crate::ErrorKind::Io) if the file cannot be opened.
    /// - [`Stalled`](crate::ErrorKind::Stalled) if nothing moves for the
    ///   [stall timeout](crate::ClientBuilder::stall_timeout).
    /// - [`Api`](crate::ErrorKind::Api) if the service refuses, as for a type that it does not take.
    pub async fn send(self) -> Result<Item> {
        let size = self.source.size().await?;
        self.check(size)?;
        let shared = &self.client.shared;
        let request =
            Request::post(shared.base_url.join(&["api", "files"])?, RetryRule::IfNotAccepted);
        let name = accepted_name(&self.name);
        let file = FilePart { name: &name, size, on_progress: &self.on_progress };
        let open = || async {
            let reader = match &self.source {
                Source::Path(path) => {
                    Either::Left(File::open(path).await.map_err(Error::io("read", Some(path)))?)
                }
                Source::Bytes(content) => Either::Right(Cursor::new(content.clone())),
            };
            Ok(ReaderStream::with_capacity(reader.take(size), CHUNK_BYTES))
        };
        let reply = shared.http.upload(&request, &RunContext::default(), file, open).await?;
        Item::from_upload(reply.json()?)
            .ok_or_else(|| reply.misshapen("file", "it is not a file item"))
    }

    fn check(&self, size: u64) -> Result<()> {
        let problem = if self.name.trim().is_empty() {
            "its name is blank or not valid Unicode; set `file_name`".into()
        } else if self.name.contains(char::is_control) {
            "its name has a line break or another control character; set `file_name`".into()
        } else if size > MAX_FILE_BYTES {
            format!("it has {size} bytes, and the service takes at most 1 GB")
        } else {
            return Ok(());
        };
        Err(Error::invalid_input(format!(
            "`{}` cannot be uploaded: {problem}",
            excerpt(&self.name)
        )))
    }
}

/// The service's list of extensions has `jpg`, but not `jpeg`.
fn accepted_name(name: &str) -> String {
    match name.rsplit_once('.') {
        Some((stem, extension)) if extension.eq_ignore_ascii_case("jpeg") => format!("{stem}.jpg"),
        _ => name.into(),
    }
}

impl Source {
    async fn size(&self) -> Result<u64> {
        let path = match self {
            Self::Bytes(content) => return Ok(content.len() as u64),
            Self::Path(path) => path,
        };
        let metadata = fs::metadata(path).await.map_err(Error::io("read", Some(path)))?;
        if !metadata.is_file() {
            return Err(Error::invalid_input(format!(
                "`{}` is not a regular file",
                path.display()
            )));
        }
        Ok(metadata.len())
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").field("name", &self.name).finish_non_exhaustive()
    }
}
