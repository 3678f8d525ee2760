//! Tells a file from a server by the location's text.
//!
//! Almost any text is a valid file name. A server's address in another form would become a local
//! file, which no other replica shares, so whatever looks like one is refused.

use super::failure::unusable;
use crate::error::Result;

/// What opens a list such as `host=db dbname=app`.
const CONNECTION_KEYWORDS: [&str; 12] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "service",
    "sslmode",
    "server",
    "database",
    "user id",
    "data source",
];

pub(super) enum StoreKind {
    Sqlite,
    Postgres,
}

pub(super) fn store_kind(location: &str) -> Result<StoreKind> {
    let location = location.to_lowercase();
    let scheme = location.split_once(':').map(|(scheme, _)| scheme);
    let first_keyword =
        location.split_once('=').map(|(keyword, _)| keyword.trim_matches([' ', '"', '\'']));
    // As in `db:5432/app` or `me:secret@db/app`, but not in `C:\runs.db`.
    let is_host = location
        .split(['/', '\\'])
        .next()
        .and_then(|start| start.split_once(':'))
        .is_some_and(|(_, rest)| rest.contains('@') || rest.parse::<u16>().is_ok());
    match scheme {
        Some("postgres" | "postgresql") => Ok(StoreKind::Postgres),
        Some("sqlite") => Ok(StoreKind::Sqlite),
        _ if location.starts_with('$') => {
            Err(unusable("its location is a variable, which nothing has expanded"))
        }
        _ if location.is_empty()
            || scheme == Some("file")
            || is_host
            || location.contains("://")
            || location.contains("password=")
            || first_keyword.is_some_and(|keyword| CONNECTION_KEYWORDS.contains(&keyword)) =>
        {
            Err(unusable(
                "its location must be a path such as `./runs.db`, a URL such as `sqlite://runs.db`, or one such as `postgres://user@host:5432/database`",
            ))
        }
        _ => Ok(StoreKind::Sqlite),
    }
}
