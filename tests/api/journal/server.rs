//! A Postgres server of a test's own, for what would disturb the other tests.

use std::path::PathBuf;
use std::process::Command;

use super::store::Store;

/// It ends when it is dropped.
pub(super) struct Server {
    pub(super) folder: PathBuf,
    pub(super) url: String,
}

impl Server {
    pub(super) fn start(action: &str, arguments: &[&str]) -> Self {
        let mut server = Self { folder: tempfile::tempdir().unwrap().keep(), url: String::new() };
        server.url = server.control(action, arguments).unwrap();
        server
    }

    pub(super) fn control(&self, action: &str, arguments: &[&str]) -> Result<String, String> {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/postgres"));
        let output = script.arg(action).arg(&self.folder).args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }

    /// As after a crash.
    pub(super) fn restart(&self) {
        tokio::task::block_in_place(|| self.control("restart", &[])).unwrap();
    }

    pub(super) fn store(&self) -> Store {
        Store { location: self.url.clone(), folder: tempfile::tempdir().unwrap().into() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.control("crash", &[]);
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
