//! The limits on keys and other names, and the digests that stand in for larger values.

use sha2::{Digest, Sha256};

use super::database::Transaction;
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

/// The SQL for a key that starts with the prefix of [`bind_prefix`]. It is a range, so an index serves it.
pub(super) const HAS_PREFIX: &str = "run_key $bytewise BETWEEN $first_key AND $last_key";

pub(super) fn bind_prefix<'a>(transaction: Transaction<'a>, prefix: &str) -> Transaction<'a> {
    let highest_ending = char::MAX.to_string().repeat(MAX_NAME_BYTES / char::MAX.len_utf8());
    transaction.with("first_key", prefix).with("last_key", &[prefix, &highest_ending].concat())
}

/// SHA-256 of the JSON with its keys sorted, in hexadecimal. Digests are stored, so this never changes.
pub(super) fn digest(mut value: serde_json::Value) -> String {
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}
