//! A file that appears whole or not at all.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fs, io};

use tokio::fs::File;

use crate::error::{Error, Result};

/// Written beside its destination, and removed when dropped unless it was committed.
pub(super) struct StagedFile {
    pub(super) file: File,
    // Declared after `file`, since Windows removes no file that is open.
    staging: Removal,
    destination: PathBuf,
}

struct Removal(PathBuf);

impl StagedFile {
    /// Not async: a future dropped here could make the file after its removal had been tried.
    pub(super) fn create(path: &Path) -> Result<Self> {
        // Through a link, so that its target is replaced and not the link.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let older = fs::metadata(&destination).ok();
        if older.as_ref().is_some_and(|older| !older.is_file()) {
            return Err(Error::invalid_input(format!(
                "`{}` is not a regular file; name one",
                path.display()
            )));
        }
        let staging =
            destination.with_file_name(format!(".{:016x}.part", RandomState::new().hash_one(())));
        let file = fs::File::create_new(&staging).map_err(Error::io("write", Some(path)))?;
        let staging = Removal(staging);
        if let Some(older) = older {
            file.set_permissions(older.permissions()).map_err(Error::io("write", Some(path)))?;
        }
        Ok(Self { file: file.into(), staging, destination })
    }

    pub(super) async fn commit(self) -> io::Result<()> {
        self.file.sync_all().await?;
        drop(self.file);
        tokio::fs::rename(&self.staging.0, &self.destination).await
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        // After a commit there is nothing to remove.
        let _ = fs::remove_file(&self.0);
    }
}
