//! SQL that both databases take, and the values that go into it.
//!
//! A statement names its values: `$key`. A few names stand for what the dialects spell differently,
//! such as `$now` for the database's time in milliseconds.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

/// About a century, so that adding it to a time cannot overflow.
const MAX_MILLIS: i64 = 3_000_000_000_000;

/// Statements that are committed together.
#[derive(Default)]
pub(super) struct Statements {
    /// No other transaction that names one of these runs at the same time.
    pub(super) locks: Vec<String>,
    pub(super) texts: Vec<Cow<'static, str>>,
    pub(super) values: HashMap<Cow<'static, str>, Parameter>,
}

pub(in crate::journal) enum Parameter {
    Text(Option<String>),
    Integer(i64),
    /// For `IN ($name)`.
    List(Vec<String>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// All statements see the same state.
    Read,
    Write,
    /// For the statements that SQLite refuses inside a transaction.
    Direct,
}

impl Statements {
    /// Writes one statement out. `dialect` has its own words, and `write_value` writes a value or its
    /// placeholder. What they write is never searched for names.
    pub(super) fn render<'a>(
        &'a self,
        text: &str,
        dialect: &[(&str, &str)],
        sql: &mut String,
        mut write_value: impl FnMut(&'a Parameter, &mut String),
    ) {
        let mut pieces = text.split('$');
        sql.extend(pieces.next());
        for piece in pieces {
            let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let (name, rest) =
                piece.split_at(piece.find(|c| !is_in_name(c)).unwrap_or(piece.len()));
            match (self.values.get(name), dialect.iter().find(|(word, _)| *word == name)) {
                (Some(value), _) => write_value(value, sql),
                (None, Some((_, spelling))) => sql.push_str(spelling),
                // The database then refuses it as an unknown column.
                (None, None) => sql.extend(["no_value_for_", name]),
            }
            sql.push_str(rest);
        }
    }

    /// Roughly how many bytes the values have.
    pub(super) fn size(&self) -> usize {
        let size = |value: &Parameter| match value {
            Parameter::Text(text) => text.as_ref().map_or(0, String::len),
            Parameter::Integer(_) => 0,
            Parameter::List(texts) => texts.iter().map(String::len).sum(),
        };
        self.values.values().map(size).sum()
    }
}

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

impl From<Vec<String>> for Parameter {
    fn from(texts: Vec<String>) -> Self {
        Self::List(texts)
    }
}

impl From<serde_json::Value> for Parameter {
    fn from(json: serde_json::Value) -> Self {
        Self::Text((!json.is_null()).then(|| json.to_string()))
    }
}

impl From<bool> for Parameter {
    fn from(flag: bool) -> Self {
        Self::Integer(flag.into())
    }
}

impl From<i64> for Parameter {
    fn from(number: i64) -> Self {
        Self::Integer(number)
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
