//! The database behind a journal, which is SQLite or Postgres.
//!
//! A [`Job`] is one transaction. It runs on the journal's own thread, on a connection from the pool, and
//! is sent again after a failure. Its statements are [`Sql`], whose values are always bound.

mod connection;
mod connections;
mod database_failure;
mod job;
mod location;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_url;
mod row;
mod schema;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
mod thread;

pub(super) use connection::Transaction;
pub(super) use database_failure::unusable;
pub(super) use job::{Job, Sequence};
pub(super) use pool::Lane;
pub(super) use row::{FromRow, Row, row};
pub(super) use schema::migrate;
pub(super) use sql::{Sql, ToSql, sql};
pub(super) use thread::Database;
