//! Postgres's dialect.
//!
//! A whole transaction goes to the server as one message, with its values written into the text. So it
//! takes one round trip, and a process that freezes holds no lock. Nothing outlasts it, neither a lock,
//! a setting nor a prepared statement, so a pooler may give each transaction another connection.

use std::collections::BTreeSet;
use std::{io, mem};

use futures_util::TryStreamExt;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Either, PgConnection};

use super::failure::{DatabaseFailure, FailureKind};
use super::row::Row;
use super::statements::{Access, Parameter, Statements};

const DIALECT: [(&str, &str); 3] = [
    // `now()` would give the transaction's start, which is stale after a wait for a lock.
    ("now", "CAST(date_part('epoch', clock_timestamp()) * 1000 AS BIGINT)"),
    ("skip_locked", "FOR NO KEY UPDATE SKIP LOCKED"),
    ("bytewise", "COLLATE \"C\""),
];

/// Sqlx keeps the certificates that it has read with the options, until one of their settings is set.
pub(super) async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    options.clone().ssl_mode(options.get_ssl_mode()).connect().await
}

/// Gives the rows of each statement.
pub(super) async fn run(
    connection: &mut PgConnection,
    access: Access,
    batch: &[&Statements],
) -> sqlx::Result<Vec<Vec<Row>>> {
    let mut sql = String::from(match access {
        Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;",
        // Each statement must see what was committed while the one before it waited for a lock.
        Access::Write | Access::Direct => "BEGIN ISOLATION LEVEL READ COMMITTED;",
    });
    sql.push_str("SET LOCAL lock_timeout = '5s';");
    // All locks are taken first and in sorted order, so that two transactions cannot deadlock.
    let locks: BTreeSet<_> = batch.iter().flat_map(|statements| &statements.locks).collect();
    for name in &locks {
        sql.push_str("SELECT pg_advisory_xact_lock(hashtext('aist_journal'), hashtext(");
        write_text(name, &mut sql);
        sql.push_str("));");
    }
    let preamble_length = 2 + locks.len();
    for statements in batch {
        for text in &statements.texts {
            statements.render(text, &DIALECT, &mut sql, write_value);
            sql.push(';');
        }
    }
    sql.push_str("COMMIT");

    let mut replies = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_many(connection);
    let (mut results, mut rows) = (Vec::new(), Vec::new());
    while let Some(reply) = replies.try_next().await? {
        match reply {
            Either::Left(_) => results.push(mem::take(&mut rows)),
            Either::Right(row) => rows.push(Row::Postgres(row)),
        }
    }
    Ok(results.into_iter().skip(preamble_length).collect())
}

fn write_value(value: &Parameter, sql: &mut String) {
    match value {
        Parameter::Text(None) => sql.push_str("NULL"),
        Parameter::Text(Some(text)) => write_text(text, sql),
        Parameter::Integer(number) => sql.extend(["(", &number.to_string(), ")"]),
        Parameter::List(texts) => {
            let Some((first, others)) = texts.split_first() else { return sql.push_str("NULL") };
            write_text(first, sql);
            for text in others {
                sql.push(',');
                write_text(text, sql);
            }
        }
    }
}

/// In an `E'…'` string only the quote and the backslash are special, whatever the server's settings.
/// A NUL would end the message, so it is written as an escape, which the server refuses.
fn write_text(text: &str, sql: &mut String) {
    let escaped = text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\000");
    sql.extend(["E'", &escaped, "'"]);
}

pub(super) fn failure(error: sqlx::Error) -> DatabaseFailure {
    // This is how rustls reports a certificate that it refuses.
    let is_tls =
        matches!(&error, sqlx::Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData);
    let mut failure = DatabaseFailure::new(error, explain);
    if is_tls {
        failure.kind = FailureKind::Refused;
        failure.problem += "; check the host's name, `sslmode` and `sslrootcert`";
    }
    failure
}

fn explain(code: &str) -> (FailureKind, &'static str) {
    // The connection, a rollback, too many connections, a shutdown, and a server that is read-only.
    const BROKEN: [&str; 5] = ["08", "40", "53300", "57", "25006"];
    match code {
        "55P03" => (FailureKind::Locked, ""),
        "53100" => (
            FailureKind::Full,
            "; the server's disk is full, so free some space, and run the same keys again",
        ),
        "42501" | "3F000" => (
            FailureKind::Refused,
            "; to make or upgrade the journal a role needs CREATE on a schema in its `search_path`, and must own the tables; to use it, grant it SELECT, INSERT, UPDATE and DELETE on them",
        ),
        "22P05" => {
            (FailureKind::Refused, "; move the journal to a database with the encoding UTF8")
        }
        _ if BROKEN.iter().any(|class| code.starts_with(class)) => (FailureKind::Broken, ""),
        _ => (FailureKind::Refused, ""),
    }
}
