//! Limits the memory that parsed JSON takes. A limit on its text is not enough, since parsing can take 90
//! times that size.

use std::cell::Cell;

#[cfg(feature = "chat")]
use serde_json::{Map, Value};

// Sizes are counted in plain values, which take 32 bytes each.
const MAX_SIZE: usize = 4_000_000;
const OBJECT_SIZE: usize = 20;
const ARRAY_SIZE: usize = 4;
/// Beyond the value that holds it.
const STRING_SIZE: usize = 1;

#[derive(Debug, thiserror::Error)]
#[error("the JSON holds more than about 200,000 objects, 2 million strings or 4 million numbers")]
pub(crate) struct TooManyValues;

#[derive(Clone, Copy)]
pub(crate) struct ValueLimit(usize);

impl ValueLimit {
    /// Low enough for a run to hold all its copies of a call in 512 MiB.
    pub(crate) const USUAL: Self = Self(MAX_SIZE);

    pub(crate) fn times(factor: usize) -> Self {
        Self(MAX_SIZE.saturating_mul(factor.max(1)))
    }

    pub(crate) fn check_text(self, text: &[u8]) -> Result<(), TooManyValues> {
        let is_surely_within = text.len().saturating_mul(OBJECT_SIZE) <= self.0;
        if is_surely_within { Ok(()) } else { self.check_size(size_of_text(text)) }
    }

    pub(crate) fn check_size(self, size: usize) -> Result<(), TooManyValues> {
        if size > self.0 { Err(TooManyValues) } else { Ok(()) }
    }
}

/// One limit for several texts whose parsed values are all in memory at once.
#[derive(Default)]
pub(crate) struct SharedLimit(Cell<usize>);

impl SharedLimit {
    /// Counts a text that is about to be parsed. It fails once all of them together are past the usual limit.
    pub(crate) fn admit(&self, text: &str) -> Result<(), TooManyValues> {
        self.0.set(self.0.get().saturating_add(size_of_text(text.as_bytes())));
        self.check()
    }

    pub(crate) fn check(&self) -> Result<(), TooManyValues> {
        ValueLimit::USUAL.check_size(self.0.get())
    }
}

/// The size that `text` has once it is parsed.
pub(crate) fn size_of_text(text: &[u8]) -> usize {
    let mut bytes = text.iter();
    let mut size = 0;
    let mut is_in_string = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' if is_in_string => is_in_string = false,
            b'\\' => {
                bytes.next();
            }
            _ if is_in_string => {}
            b'"' => {
                is_in_string = true;
                size += STRING_SIZE;
            }
            b'{' => size += OBJECT_SIZE,
            b'[' => size += ARRAY_SIZE,
            b',' => size += 1,
            _ => {}
        }
    }
    size
}

#[cfg(feature = "chat")]
pub(crate) fn size_of_object(fields: &Map<String, Value>) -> usize {
    OBJECT_SIZE + fields.values().map(|field| STRING_SIZE + size_of_value(field)).sum::<usize>()
}

#[cfg(feature = "chat")]
fn size_of_value(value: &Value) -> usize {
    1 + match value {
        Value::Object(fields) => size_of_object(fields),
        Value::Array(items) => ARRAY_SIZE + items.iter().map(size_of_value).sum::<usize>(),
        Value::String(_) => STRING_SIZE,
        _ => 0,
    }
}
