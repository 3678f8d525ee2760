//! SQLite's temporary folder may be unusable, as in a container where only the journal's folder is writable.

use aist_client::Tool;

use crate::journal::store::*;
use crate::support::child::{assert_passes, is_child, this_test};
use crate::support::*;

#[tokio::test]
async fn erase_needs_no_temporary_folder_and_compact_names_it() {
    if !is_child() {
        // SQLite takes this folder for writable, and nobody can make a file in it, not even root.
        let mut command = this_test("erase_needs_no_temporary_folder");
        command.env("SQLITE_TMPDIR", "/proc/self/fd");
        return assert_passes(command).await;
    }
    let store = Store::sqlite();
    let (_service, client) = store.start(one_call()).await;
    let journal = store.open().await;
    let tool = Tool::typed("work", "", |(): ()| async { "x".repeat(5_000_000) });
    for key in ["a", "b"] {
        client.run_task(request(), keyed(&tool).key(key)).await.unwrap();
    }
    assert_mentions(journal.compact().await.unwrap_err(), &["temporary folder", "SQLITE_TMPDIR"]);
    assert_eq!(journal.erase("a").await.unwrap(), 1);
    journal.compact().await.unwrap();
}
