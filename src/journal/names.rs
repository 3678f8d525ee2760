//! The limits on keys and other names, the locks that stand for them, and digests.

use sha2::{Digest, Sha256};

use super::database::{Sql, sql};
use crate::error::{Error, Result};

const MAX_NAME_BYTES: usize = 512;

pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    let problem = if name.trim().is_empty() {
        "is empty".into()
    } else if name.len() > MAX_NAME_BYTES {
        format!("has {} bytes, and may have at most {MAX_NAME_BYTES}", name.len())
    } else {
        return check_text(what, name);
    };
    Err(Error::invalid_input(format!("the {what} {problem}")))
}

/// For text that is only looked for, and so may have any length.
pub(super) fn check_text(what: &str, text: &str) -> Result<()> {
    if text.contains('\0') {
        let problem = "holds a NUL character, which a database cannot store; remove it";
        return Err(Error::invalid_input(format!("the {what} {problem}")));
    }
    Ok(())
}

/// The SQL for the account's rows that have this key.
pub(super) fn has_key(key: &str) -> Sql {
    sql!("account = {account} AND run_key = {key}", key)
}

/// The SQL for the account's rows whose key starts with `prefix`.
pub(super) fn has_prefix(prefix: &str) -> Sql {
    has_prefix_from(prefix, prefix)
}

/// As [`has_prefix`], from the key `first` on. It is a range, so an index serves it.
pub(super) fn has_prefix_from(prefix: &str, first: &str) -> Sql {
    let highest_ending = char::MAX.to_string().repeat(MAX_NAME_BYTES / char::MAX.len_utf8());
    let last = [prefix, &highest_ending].concat();
    sql!("account = {account} AND run_key {bytewise} BETWEEN {first} AND {last}", first, last)
}

/// The name of the lock that is held to make, move or cancel a key's record.
///
/// Locks are taken in this order: a task's, a key's, and then the account's, whose name is the account.
/// Whoever counts the slots or changes the queue holds the account's lock, and waits for no run's row
/// under it (invariant 10).
pub(super) fn key_lock(account: &str, key: &str) -> String {
    format!("key {account} {key}")
}

/// The name of the lock that keeps a task from getting two records (invariant 1).
pub(super) fn task_lock(uuid: &str) -> String {
    format!("task {uuid}")
}

/// SHA-256 of the JSON with its keys sorted, in hexadecimal. Digests are stored, so this never changes.
pub(super) fn digest(mut value: serde_json::Value) -> String {
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}
