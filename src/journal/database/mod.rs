//! The database behind a journal, which is SQLite or Postgres.
//!
//! A transaction here is a list of statements that is sent whole. Nothing is decided while it is open,
//! so each statement carries its own conditions. That lets many transactions share one commit, and
//! lets any of them be sent again after a failure.

mod connection;
mod failure;
mod lane;
mod lanes;
mod location;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_url;
mod row;

#[cfg(feature = "sqlite")]
mod sqlite;
mod statements;
mod transaction;

pub(super) use failure::unusable;
pub(super) use lanes::{Database, LaneName};
pub(super) use row::Row;
pub(super) use transaction::Transaction;
