//! The identity of a run.

use std::fmt;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

/// Names one call of `run_task`, `run_typed`, `resume_task` or `chat::execute`. It is random, so it
/// also differs between processes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunId(u128);

impl RunId {
    pub(crate) fn random() -> Self {
        let mut bytes = [0; 16];
        match getrandom::fill(&mut bytes) {
            Ok(()) => Self(u128::from_ne_bytes(bytes)),
            // Only a broken system has no random numbers, and that is no reason to fail a run.
            Err(_) => Self(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()),
        }
    }
}

/// 32 hexadecimal digits.
impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for RunId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
