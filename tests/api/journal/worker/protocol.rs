//! What the tests tell a worker process, and what it writes down.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) journal: String,
    pub(crate) account: String,
    pub(crate) url: String,
    pub(crate) token: String,
    /// Where the files `effects` and `outcomes` are, each with one line of JSON per entry.
    pub(crate) folder: PathBuf,
    /// One run each, which asks its own name. The name `unkeyed` is not used as a key.
    pub(crate) keys: Vec<String>,
    /// A deferred call to approve first.
    pub(crate) approve: Option<String>,
    pub(crate) is_idempotent: bool,
    pub(crate) takeover_ms: u64,
    /// How long the tool takes after its effect.
    pub(crate) work_ms: u64,
    /// Before this step the worker prints a line, and waits for one.
    pub(crate) pause_at: Option<u32>,
}

/// One run of the tool `work`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Effect {
    pub(crate) task_uuid: String,
    pub(crate) n: u32,
    pub(crate) idempotency_key: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) key: String,
    pub(crate) error: Option<String>,
    /// The error says that a task may exist which it cannot name.
    pub(crate) is_unnamed_task: bool,
}
