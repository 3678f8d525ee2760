//! SQL that both databases take, and the values that go in and out of it.
//!
//! Every column is text or an integer. Two words stand for what the dialects spell differently:
//! `NOW_MS` is the database's time, and `ITEMS($1)` a table of the texts in a JSON array.

use std::time::{Duration, SystemTime};

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

/// About a century, so that adding it to a time cannot overflow.
const MAX_MILLIS: i64 = 3_000_000_000_000;

pub(in crate::journal) struct Statement {
    pub(in crate::journal) text: String,
    pub(in crate::journal) parameters: Vec<Parameter>,
}

pub(in crate::journal) enum Parameter {
    Text(Option<String>),
    Integer(i64),
}

/// A statement with the values of `$1`, `$2` and so on.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        crate::journal::database::Statement { text: $text.into(), parameters: vec![$($value.into()),*] }
    };
}
pub(in crate::journal) use sql;

impl From<Option<&str>> for Parameter {
    fn from(text: Option<&str>) -> Self {
        Self::Text(text.map(Into::into))
    }
}

impl From<&str> for Parameter {
    fn from(text: &str) -> Self {
        Some(text).into()
    }
}

impl From<&String> for Parameter {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<serde_json::Value> for Parameter {
    fn from(json: serde_json::Value) -> Self {
        Self::Text((!json.is_null()).then(|| json.to_string()))
    }
}

impl From<i64> for Parameter {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<u32> for Parameter {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<usize> for Parameter {
    fn from(number: usize) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<Duration> for Parameter {
    fn from(time: Duration) -> Self {
        Self::Integer(time.as_millis().try_into().unwrap_or(MAX_MILLIS).min(MAX_MILLIS))
    }
}

/// A column whose text is the JSON of a `T`.
pub(in crate::journal) struct Json<T>(pub(in crate::journal) T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?)
            .map(Self)
            .map_err(D::Error::custom)
    }
}

pub(in crate::journal) fn time_at(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}
