//! `GET /api/storage/base`, and the download from storage.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::Client;
use super::staged_file::StagedFile;
use crate::context::RunContext;
use crate::error::{Error, Result};
use crate::http::{BaseUrl, OnProgress, Progress, Reply, Request};
use crate::task::TaskFile;

impl Client {
    /// Starts a download of one of a task's [files](crate::Task::files).
    ///
    /// Storage is another host, so neither the token nor the extra headers go there.
    ///
    /// ```
    /// # use aist_client::testing::{FakeService, Script};
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// # let service = FakeService::start(Script::new().reply_file("a.txt", "abc")).await;
    /// # let client = service.client_builder().build()?;
    /// # let request = aist_client::TaskRequest::new(1, [aist_client::text_input("Go.")]);
    /// # let task = client.get_task(client.create_task(&request).await?.uuid).await?;
    /// # let scratch = tempfile::tempdir()?;
    /// # let folder = scratch.path();
    /// for (index, file) in task.files().iter().enumerate() {
    ///     client.download_file(file).to_path(folder.join(format!("output-{index}"))).await?;
    /// }
    /// # assert_eq!(std::fs::read(folder.join("output-0"))?, b"abc");
    /// # Ok(()) }
    /// ```
    pub fn download_file(&self, file: &TaskFile) -> Download {
        Download { client: self.clone(), file: file.clone(), on_progress: Arc::new(|_| ()) }
    }
}

/// A download that has not begun; see [`Client::download_file`].
#[must_use = "nothing is downloaded until `to_path` or `to_writer` is awaited"]
pub struct Download {
    client: Client,
    file: TaskFile,
    on_progress: OnProgress,
}

impl Download {
    /// Called at the start and after each piece. It must not block.
    pub fn on_progress(mut self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Arc::new(observer);
        self
    }

    /// Saves the file as `path`, and returns its size.
    ///
    /// It is written beside `path` and renamed when whole, so a download that fails or is dropped
    /// leaves no partial file, and an older file as it was.
    ///
    /// # Errors
    ///
    /// As [`to_writer`](Self::to_writer), and [`InvalidInput`](crate::ErrorKind::InvalidInput) if `path` is
    /// a folder: the server's name for the file never chooses where it goes.
    pub async fn to_path(self, path: impl AsRef<Path>) -> Result<u64> {
        let path = path.as_ref();
        let mut staged = StagedFile::create(path)?;
        let size = self.copy(&mut staged.file, Some(path)).await?;
        staged.commit().await.map_err(Error::io("write", Some(path)))?;
        Ok(size)
    }

    /// Streams the file into `writer`, such as a `&mut Vec<u8>`, flushes it, and returns the size.
    ///
    /// # Errors
    ///
    /// - [`Io`](crate::ErrorKind::Io) if writing fails.
    /// - [`ReplyTooLarge`](crate::ErrorKind::ReplyTooLarge) past 2 GiB, after decompression.
    /// - [`Stalled`](crate::ErrorKind::Stalled) if nothing arrives for the
    ///   [stall timeout](crate::ClientBuilder::stall_timeout).
    /// - [`Api`](crate::ErrorKind::Api), or a failure of the connection. Nothing is retried once the first
    ///   byte has been written.
    pub async fn to_writer(self, mut writer: impl AsyncWrite + Unpin) -> Result<u64> {
        self.copy(&mut writer, None).await
    }

    async fn copy(
        &self,
        writer: &mut (impl AsyncWrite + Unpin),
        path: Option<&Path>,
    ) -> Result<u64> {
        let unwritten = &Error::io("write", path);
        let request = self.locate().await?;
        let mut incoming =
            self.client.shared.http.download(&request, &RunContext::default()).await?;
        let mut progress = Progress { transferred: 0, total: incoming.size() };
        (self.on_progress)(progress);
        while let Some(chunk) = incoming.chunk().await? {
            writer.write_all(&chunk).await.map_err(unwritten)?;
            progress.transferred += chunk.len() as u64;
            (self.on_progress)(progress);
        }
        writer.flush().await.map_err(unwritten)?;
        Ok(progress.transferred)
    }

    async fn locate(&self) -> Result<Request> {
        #[derive(Deserialize)]
        struct Storage {
            url: String,
        }
        let path = self.file.storage_path().unwrap_or_default();
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        if segments.is_empty() {
            return Err(Error::invalid_input(
                "the file has no `provider_data.path` to download from",
            ));
        }
        let shared = &self.client.shared;
        let request = Request::get(shared.base_url.join(&["api", "storage", "base"])?);
        let read = |reply: Reply<'_>| {
            let storage = BaseUrl::parse(&reply.json::<Storage>()?.url, "storage URL");
            storage.map_err(|error| reply.misshapen("url", &error.to_string()))
        };
        let storage = shared.http.fetch_with(&request, &RunContext::default(), read).await?;
        Ok(Request::get(storage.join(&segments)?))
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").field("file", &self.file).finish_non_exhaustive()
    }
}
