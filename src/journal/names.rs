//! The limits on keys and other names, and the digests that stand in for larger values.

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

const MAX_NAME_BYTES: usize = 512;

pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    let problem = if name.trim().is_empty() {
        "is empty".into()
    } else if name.len() > MAX_NAME_BYTES {
        format!("has {} bytes, and may have at most {MAX_NAME_BYTES}", name.len())
    } else if name.contains('\0') {
        "holds a NUL character, which a database cannot store".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid_input(format!("the {what} {problem}")))
}

/// SHA-256 of the JSON with its keys sorted, in hexadecimal. Digests are stored, so this never changes.
pub(super) fn digest(mut value: serde_json::Value) -> String {
    value.sort_all_objects();
    let bytes = Sha256::digest(value.to_string());
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
