//! Reads the columns of a row from either database.

use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use sqlx::Row as _;

use super::failure::unusable;
use crate::error::{BoxError, Error, Result};

pub(in crate::journal) enum Row {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteRow),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgRow),
}

/// Reads a column as the type that the caller returns.
macro_rules! column {
    ($row:expr, $name:expr) => {
        match $row {
            #[cfg(feature = "sqlite")]
            Row::Sqlite(row) => row.try_get_unchecked($name),
            #[cfg(feature = "postgres")]
            Row::Postgres(row) => row.try_get_unchecked($name),
        }
        .map_err(damaged)
    };
}

impl Row {
    pub(in crate::journal) fn optional_text(&self, name: &str) -> Result<Option<String>> {
        column!(self, name)
    }

    pub(in crate::journal) fn text(&self, name: &str) -> Result<String> {
        column!(self, name)
    }

    pub(in crate::journal) fn number(&self, name: &str) -> Result<i64> {
        column!(self, name)
    }

    pub(in crate::journal) fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.number(name)? != 0)
    }

    pub(in crate::journal) fn optional_time(&self, name: &str) -> Result<Option<SystemTime>> {
        let millis: Option<i64> = column!(self, name)?;
        let since_1970 = |millis: i64| Duration::from_millis(millis.try_into().unwrap_or(0));
        Ok(millis.and_then(|millis| SystemTime::UNIX_EPOCH.checked_add(since_1970(millis))))
    }

    pub(in crate::journal) fn time(&self, name: &str) -> Result<SystemTime> {
        Ok(self.optional_time(name)?.unwrap_or(SystemTime::UNIX_EPOCH))
    }

    /// Reads a column whose text is the JSON of a `T`.
    pub(in crate::journal) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text: Option<&str> = column!(self, name)?;
        let mut parser = serde_json::Deserializer::from_str(text.unwrap_or("null"));
        // Arguments can be as deep as the parser allows, and are stored a few levels deeper still.
        parser.disable_recursion_limit();
        T::deserialize(&mut parser).map_err(damaged)
    }

    /// Reads a column whose text is the name of one of `T`'s variants.
    pub(in crate::journal) fn variant<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(serde_json::Value::from(self.text(name)?)).map_err(damaged)
    }
}

fn damaged(cause: impl Into<BoxError>) -> Error {
    unusable("a row is damaged").caused_by(cause)
}
