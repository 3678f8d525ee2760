//! One interface to the connections and transactions of both databases.

use std::ffi::OsStr;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sqlx::{AssertSqlSafe, Column, Row};

use super::errors::{failed, unusable};
#[cfg(feature = "postgres")]
use super::postgres;
#[cfg(feature = "sqlite")]
use super::sqlite;
use super::statement::{Parameter, Statement};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::journal) enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub(in crate::journal) enum Pool {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlite::Pool),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Pool),
}

/// Rolled back if it is dropped.
pub(in crate::journal) enum Transaction {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::Transaction<'static, sqlx::Sqlite>),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::Transaction<'static, sqlx::Postgres>),
}

/// Compiles `$body` for each database, with `$dialect` as the name of its module.
macro_rules! in_either {
    ($value:expr, |$inner:pat_param $(, $dialect:ident)?| $body:expr) => {
        match $value {
            #[cfg(feature = "sqlite")]
            Self::Sqlite($inner) => { $(use super::sqlite as $dialect;)? $body }
            #[cfg(feature = "postgres")]
            Self::Postgres($inner) => { $(use super::postgres as $dialect;)? $body }
        }
    };
}

/// The text is made only of this crate's own constants; all other values are parameters.
macro_rules! bound {
    ($statement:expr, $dialect:ident) => {{
        let query = sqlx::query(AssertSqlSafe($dialect::translate(&$statement.text)))
            .persistent($dialect::KEEPS_STATEMENTS);
        $statement.parameters.iter().fold(query, |query, parameter| match parameter {
            Parameter::Text(text) => query.bind(text),
            Parameter::Integer(number) => query.bind(number),
        })
    }};
}

impl Pool {
    /// No error repeats a location that is not a file's, since it may hold a password.
    pub(super) async fn open(location: &OsStr) -> Result<Self> {
        let text =
            location.to_str().ok_or_else(|| unusable("its path is not valid Unicode"))?.trim();
        let feature = match text.split_once(':').map(|(scheme, _)| scheme.to_lowercase()).as_deref()
        {
            Some("postgres" | "postgresql") => "postgres",
            Some("sqlite") => "sqlite",
            _ if text.is_empty() || text.contains("://") || text.contains("password=") => {
                return Err(unusable(
                    "its location must be a path, a `sqlite://` URL or a `postgres://` URL",
                ));
            }
            _ => "sqlite",
        };
        match feature {
            #[cfg(feature = "sqlite")]
            "sqlite" => sqlite::open(text).await,
            #[cfg(feature = "postgres")]
            "postgres" => postgres::open(text).await,
            _ => {
                Err(unusable(format!("its location needs the feature `{feature}` of aist-client")))
            }
        }
    }

    pub(super) async fn begin(&self, access: Access) -> Result<Transaction> {
        in_either!(self, |pool| pool.begin(access).await.map_err(failed))
    }

    pub(super) async fn close(&self) {
        in_either!(self, |pool| pool.close().await);
    }
}

impl Transaction {
    /// Gives the number of rows changed.
    pub(in crate::journal) async fn execute(&mut self, statement: &Statement) -> Result<u64> {
        in_either!(self, |inner, dialect| {
            Ok(bound!(statement, dialect)
                .execute(&mut **inner)
                .await
                .map_err(failed)?
                .rows_affected())
        })
    }

    /// Reads each row as a struct whose fields are named like the columns.
    pub(in crate::journal) async fn rows<T: DeserializeOwned>(
        &mut self,
        statement: &Statement,
    ) -> Result<Vec<T>> {
        in_either!(self, |inner, dialect| {
            let rows = bound!(statement, dialect).fetch_all(&mut **inner).await.map_err(failed)?;
            rows.iter().map(read_row).collect()
        })
    }

    pub(in crate::journal) async fn first<T: DeserializeOwned>(
        &mut self,
        statement: &Statement,
    ) -> Result<Option<T>> {
        Ok(self.rows(statement).await?.into_iter().next())
    }

    pub(in crate::journal) async fn run_script(&mut self, script: &'static str) -> Result<()> {
        in_either!(self, |inner| sqlx::raw_sql(script)
            .execute(&mut **inner)
            .await
            .map(drop)
            .map_err(failed))
    }

    /// Waits until no other transaction that writes has locked `name`.
    pub(in crate::journal) async fn lock(&mut self, name: &str) -> Result<()> {
        match in_either!(&self, |_, dialect| dialect::LOCK) {
            Some(lock) => self.execute(&super::sql!(lock, name)).await.map(drop),
            None => Ok(()),
        }
    }

    pub(in crate::journal) async fn has_journal(&mut self) -> Result<bool> {
        let find = in_either!(&self, |_, dialect| dialect::FIND_JOURNAL);
        Ok(self.first::<Value>(&super::sql!(find)).await?.is_some())
    }

    pub(super) async fn commit(self) -> Result<()> {
        in_either!(self, |inner| inner.commit().await.map_err(failed))
    }
}

fn read_row<R: Row, T: DeserializeOwned>(row: &R) -> Result<T>
where
    usize: sqlx::ColumnIndex<R>,
    for<'a> i64: sqlx::Decode<'a, R::Database> + sqlx::Type<R::Database>,
    for<'a> String: sqlx::Decode<'a, R::Database> + sqlx::Type<R::Database>,
{
    let field = |(index, column): (usize, &<R::Database as sqlx::Database>::Column)| {
        let text = row.try_get::<Option<String>, _>(index).map(Value::from);
        let value = text.or_else(|_| row.try_get::<Option<i64>, _>(index).map(Value::from));
        Ok((column.name().to_owned(), value.map_err(failed)?))
    };
    let fields: Map<_, _> = row.columns().iter().enumerate().map(field).collect::<Result<_>>()?;
    T::deserialize(Value::Object(fields))
        .map_err(|error| unusable("a row is damaged").caused_by(error))
}
