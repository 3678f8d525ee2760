//! The identity of a run.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use serde::{Serialize, Serializer};

/// Names one call of `run_task`, `run_typed`, `resume_task` or `chat::execute`. It is random, so it
/// also differs between processes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunId(u128);

impl RunId {
    pub(crate) fn random() -> Self {
        let keys = RandomState::new();
        let [high, low] = [0_u8, 1].map(|half| u128::from(keys.hash_one(half)));
        Self(high << 64 | low)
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
