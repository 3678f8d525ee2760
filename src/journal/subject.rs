//! How a caller names the run that it wants.

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::task::TaskRequest;

const MAX_NAME_BYTES: usize = 512;

#[derive(Clone)]
pub(crate) enum Subject {
    /// A new run that nobody will ask for again.
    Unkeyed,
    Keyed {
        key: String,
        turn: u32,
        /// Only the first turn has one, since the crate writes the later ones.
        request_digest: Option<String>,
    },
    /// The run of a task that exists.
    Task { uuid: String },
}

impl Subject {
    pub(crate) fn new_run(key: Option<&str>, request: &TaskRequest, turn: u32) -> Result<Self> {
        let Some(key) = key else { return Ok(Self::Unkeyed) };
        check_name("key", key)?;
        // Tool definitions are left out, because deploys change them.
        let request_digest = (turn == 0)
            .then(|| digest(json!([request.assistant_id, request.input, request.turns])));
        Ok(Self::Keyed { key: key.into(), turn, request_digest })
    }

    pub(crate) fn task(uuid: &str) -> Result<Self> {
        check_name("uuid", uuid).map(|()| Self::Task { uuid: uuid.into() })
    }

    /// A task that exists has its slot already.
    pub(super) fn needs_slot(&self) -> bool {
        !matches!(self, Self::Task { .. })
    }
}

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
