//! The rows of the journal's tables, and what their JSON columns hold.
//!
//! A row's JSON stays text until it is needed, so that a damaged row fails no other (invariant 8).

mod call;
mod deferred;
mod run;
mod run_failure;

use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;

use super::database::{Sql, row, sql, unusable};
use crate::error::{BoxError, Error, Result};
pub(super) use call::{CallRow, call_column, is_call_at, is_call_in_doubt, read_rounds};
pub use call::{CallState, StoredCall};
pub(super) use deferred::{DeferredRow, Details};
pub(super) use run::{RunRow, revoked_columns, revoked_failure};
pub(super) use run_failure::RunFailure;

row! {
    pub(super) struct Id { id: String }
}

row! {
    pub(super) struct Key { run_key: String }
}

row! {
    /// Who holds a run or a deferred call, and until when.
    pub(super) struct Holder {
        id: String,
        owner: Option<String>,
        /// Each new owner raises it.
        epoch: i64,
        owned_until: i64,
        now: i64 = sql!("{now}"),
    }
}

impl Holder {
    /// Its owner, if that has been heard from in time.
    pub(super) fn live_owner(&self) -> Option<&str> {
        self.owner.as_deref().filter(|_| self.owned_until > self.now)
    }

    pub(super) fn time_without_owner(&self) -> Duration {
        duration(self.now - self.owned_until)
    }
}

/// The SQL for a row that has no [live owner](Holder::live_owner).
pub(super) fn is_unowned() -> Sql {
    sql!("(owner IS NULL OR owned_until <= {now})")
}

fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

/// Reads a column that has milliseconds since 1970.
pub(super) fn time(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH.checked_add(duration(millis)).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Reads a column whose text is the JSON of a `T`.
pub(super) fn from_json<T: DeserializeOwned>(column: Option<&str>) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(column.unwrap_or("null"));
    // Arguments can be as deep as the parser allows, and are stored a few levels deeper still.
    parser.disable_recursion_limit();
    T::deserialize(&mut parser).map_err(damaged)
}

/// Reads a column whose text is the name of one of `T`'s variants.
fn from_name<T: DeserializeOwned>(column: &str) -> Result<T> {
    T::deserialize(serde_json::Value::from(column)).map_err(damaged)
}

fn damaged(cause: impl Into<BoxError>) -> Error {
    unusable("a row is damaged").caused_by(cause)
}
