//! Opens the journal's file, and explains SQLite's failures.

use std::fs::{DirBuilder, OpenOptions};
use std::io::ErrorKind::AlreadyExists;
use std::path::{self, Path};
use std::sync::Mutex;

use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};

use super::database_failure::{DatabaseFailure, FailureKind, LOCK_WAIT, unusable};
use crate::error::Result;
use crate::recovery::locked;

/// Makes the file and its folder if there are none.
pub(super) fn options(location: &str) -> Result<SqliteConnectOptions> {
    let url = location.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite"));
    let decoded = percent_decode_str(location).decode_utf8_lossy();
    if [":memory:", "mode=memory", "vfs=memdb"].iter().any(|sign| decoded.contains(sign)) {
        return Err(unusable("one in memory would not outlive a crash; name a file"));
    }
    let options = match url {
        // Sqlx knows the scheme only in small letters.
        Some((_, rest)) => format!("sqlite:{rest}")
            .parse()
            .map_err(|error| DatabaseFailure::new(error, explain))?,
        None => SqliteConnectOptions::new().filename(location),
    };
    let path = path::absolute(options.get_filename())
        .map_err(|error| unusable("its path is empty").caused_by(error))?;
    create_private(&path)?;
    Ok(options
        .filename(&path)
        .busy_timeout(LOCK_WAIT)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "ON")
        // Overwrites what is changed or removed, so that an erased value is gone from the file.
        .pragma("secure_delete", "ON")
        // The temporary folder may not be writable, and erased values must not be left there.
        .pragma("temp_store", "MEMORY")
        .disable_statement_logging())
}

/// SQLite gives its side files the permissions of this one.
fn create_private(path: &Path) -> Result<()> {
    // Closing a file drops all of the process's locks on it, so no other thread may have one yet.
    static CREATING: Mutex<()> = Mutex::new(());
    let _creating = locked(&CREATING);
    let mut options = OpenOptions::new();
    let name = path.display();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    if let Some(Err(error)) = path.parent().map(|folder| folders.recursive(true).create(folder)) {
        return Err(
            unusable(format!("`{name}`: its folder cannot be created: {error}")).caused_by(error)
        );
    }
    match options.write(true).create_new(true).open(path) {
        _ if path.is_dir() => Err(unusable(format!("`{name}`: it is a folder; name a file"))),
        Err(error) if error.kind() != AlreadyExists => {
            Err(unusable(format!("`{name}`: the file cannot be created: {error}")).caused_by(error))
        }
        _ => Ok(()),
    }
}

/// Names the file, since SQLite's own messages do not.
pub(super) fn failure(options: &SqliteConnectOptions, error: sqlx::Error) -> DatabaseFailure {
    let mut failure = DatabaseFailure::new(error, explain);
    failure.problem = format!("`{}`: {}", options.get_filename().display(), failure.problem);
    failure
}

fn explain(code: &str) -> (FailureKind, &'static str) {
    const BUSY: u16 = 5;
    const LOCKED: u16 = 6;
    const IO_ERROR: u16 = 10;
    const FULL: u16 = 13;
    const LOCK_PROTOCOL: u16 = 15;
    const NO_TEMPORARY_FOLDER: &str = "6410";
    if code == NO_TEMPORARY_FOLDER {
        return (FailureKind::Refused, "; no temporary folder is writable");
    }
    // The high byte only refines the code.
    match code.parse().map(|code: u16| code & 0xff) {
        Ok(BUSY | LOCKED | LOCK_PROTOCOL) => (FailureKind::Locked, ""),
        Ok(IO_ERROR | FULL) => (
            FailureKind::Full,
            "; the disk may be full or over its quota, so free some space, and run the same keys again",
        ),
        _ => (FailureKind::Refused, ""),
    }
}
