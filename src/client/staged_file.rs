//! A file that appears whole or not at all.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempPath;
use tokio::fs::File;

use crate::error::{Error, Result};

/// Written beside its destination, and removed when dropped unless it was committed.
pub(super) struct StagedFile {
    pub(super) file: File,
    // Declared after `file`, since Windows removes no file that is open.
    staging: TempPath,
    destination: PathBuf,
}

impl StagedFile {
    /// Creates the temporary file. This blocks briefly, because another thread could create it
    /// after the download was dropped, and leave it behind.
    pub(super) fn create(path: &Path) -> Result<Self> {
        // A symbolic link is followed, so that its target is replaced and the link stays.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let older = fs::metadata(&destination).ok();
        if older.as_ref().is_some_and(|older| !older.is_file()) {
            return Err(Error::invalid_input(format!(
                "`{}` is not a regular file; name one",
                path.display()
            )));
        }
        let folder = destination.parent().unwrap_or(Path::new("."));
        // `make_in` keeps the usual permissions of a new file, where `tempfile_in` makes it private.
        let staged = tempfile::Builder::new()
            .prefix(".")
            .suffix(".part")
            .make_in(folder, |path| fs::File::create_new(path));
        let (file, staging) = staged.map_err(Error::io("write", Some(path)))?.into_parts();
        if let Some(older) = older {
            file.set_permissions(older.permissions()).map_err(Error::io("write", Some(path)))?;
        }
        Ok(Self { file: file.into(), staging, destination })
    }

    pub(super) async fn commit(self) -> io::Result<()> {
        self.file.sync_all().await?;
        drop(self.file);
        Ok(self.staging.persist(&self.destination)?)
    }
}
