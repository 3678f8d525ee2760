//! Hooks into every SQLite connection of this process, to fail a commit or to hide that it worked.
//!
//! A commit hook can turn a commit into a rollback. An error from a WAL hook is reported to the
//! caller although the commit stands.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use libsqlite3_sys as ffi;

use super::plan::{Mishap, Plan};

static PLANS: Mutex<BTreeMap<PathBuf, Arc<Plan>>> = Mutex::new(BTreeMap::new());

/// Makes the connections that are opened to `file` from now on follow `plan`.
pub(super) fn follow(file: &str, plan: &Arc<Plan>) {
    let file = Path::new(file);
    let file = file.parent().unwrap().canonicalize().unwrap().join(file.file_name().unwrap());
    PLANS.lock().unwrap().insert(file, Arc::clone(plan));
    // SAFETY: the function has the signature that SQLite asks for. A second call does nothing.
    unsafe { ffi::sqlite3_auto_extension(Some(on_open)) };
}

unsafe extern "C" fn on_open(
    connection: *mut ffi::sqlite3,
    _: *mut *mut c_char,
    _: *const ffi::sqlite3_api_routines,
) -> c_int {
    // SAFETY: SQLite passes an open connection, which outlives its own hooks.
    unsafe { ffi::sqlite3_commit_hook(connection, Some(on_commit), connection.cast()) };
    ffi::SQLITE_OK
}

unsafe extern "C" fn on_commit(connection: *mut c_void) -> c_int {
    let connection = connection.cast();
    // SAFETY: this is the connection that is committing, and its file's name lives as long as it.
    let file = unsafe { CStr::from_ptr(ffi::sqlite3_db_filename(connection, c"main".as_ptr())) };
    let Some(plan) = PLANS.lock().unwrap().get(Path::new(&*file.to_string_lossy())).cloned() else {
        return 0;
    };
    let mishap = plan.at_commit();
    while mishap == Some(Mishap::Held) && !plan.released.is_cancelled() {
        std::thread::sleep(Duration::from_millis(1));
    }
    let after_commit = (mishap == Some(Mishap::LostReply)).then_some(claim_to_be_busy as _);
    // SAFETY: as above.
    unsafe { ffi::sqlite3_wal_hook(connection, after_commit, null_mut()) };
    (mishap == Some(Mishap::Failure)).into()
}

unsafe extern "C" fn claim_to_be_busy(
    _: *mut c_void,
    _: *mut ffi::sqlite3,
    _: *const c_char,
    _: c_int,
) -> c_int {
    ffi::SQLITE_BUSY
}
