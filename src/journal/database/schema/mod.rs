//! The tables' version, and the migrations that lead to it.
//!
//! The version has a table of its own, since the application may use sqlx's for its migrations.

use std::time::Duration;

use super::connection::Transaction;
use super::{Database, FromRow, Job, Lane, Sql, row, sql, unusable};
use crate::error::{Error, Result};

struct Migration {
    both: &'static str,
    postgres: Option<&'static str>,
}

/// Each leads from the version before it, and is never edited once released.
const MIGRATIONS: [Migration; 2] = [
    Migration { both: include_str!("v1.sql"), postgres: None },
    Migration { both: include_str!("v2.sql"), postgres: Some(include_str!("v2-postgres.sql")) },
];

/// New tables go beside the old ones, and not into a schema that has since come first in the path.
const USE_JOURNALS_SCHEMA: &str =
    "SELECT set_config('search_path', CAST(CAST(relnamespace AS regnamespace) AS TEXT), true)
    FROM pg_class WHERE oid = to_regclass('aist_journal')";

const RETRY_TIMEOUT: Duration = Duration::from_secs(10);
/// A migration reads every row of a journal, however large.
const MIGRATION_LIMIT: Duration = Duration::from_secs(3600);

row! { struct Name { name: String } }
row! { struct Version { version: i64 } }

fn job(database: &Database, lane: Lane) -> Job<'_> {
    Job::new(database, lane, &"".into(), RETRY_TIMEOUT)
}

/// Nothing is changed before the database is known to be one that this version can use.
pub(in crate::journal) async fn migrate(database: &Database) -> Result<()> {
    let write = || job(database, Lane::Requests).time_limit(MIGRATION_LIMIT);
    let mut stored = version(database).await?;
    if database.file.is_some() {
        write().without_transaction().execute(sql!("PRAGMA journal_mode = WAL")).await?;
    } else if stored == 0 {
        check_encoding(database).await?;
    }
    while stored < MIGRATIONS.len() {
        let outcome =
            write().run(async move |transaction| migrate_from(stored, transaction).await).await;
        // A migration fails if its work is done, as by another process that started at the same time.
        let before = std::mem::replace(&mut stored, version(database).await?);
        if stored == before {
            return outcome.and(Err(refuse(database, "its migration changed nothing")));
        }
    }
    Ok(())
}

async fn migrate_from(stored: usize, transaction: &mut Transaction) -> sqlx::Result<()> {
    transaction.lock("schema").await?;
    let is_postgres = transaction.is_postgres;
    if is_postgres {
        transaction.script(USE_JOURNALS_SCHEMA).await?;
    }
    for migration in MIGRATIONS.iter().skip(stored) {
        transaction.script(migration.both).await?;
        if let Some(script) = migration.postgres.filter(|_| is_postgres) {
            transaction.script(script).await?;
        }
    }
    let update = sql!("UPDATE aist_journal SET version = {version}", version = MIGRATIONS.len());
    transaction.execute(&update).await.map(drop)
}

async fn read<R: FromRow>(database: &Database, from: Sql) -> Result<Option<R>> {
    Ok(job(database, Lane::Reads).select(from).await?.pop())
}

/// In a narrower encoding, a result could fail to be stored after its call has had its effect.
async fn check_encoding(database: &Database) -> Result<()> {
    match read(database, sql!("FROM current_setting('server_encoding') AS name")).await? {
        Some(Name { name }) if name != "UTF8" && name != "SQL_ASCII" => Err(unusable(format!(
            "its database has the encoding {name}, which cannot hold all text; create one with ENCODING 'UTF8'"
        ))),
        _ => Ok(()),
    }
}

/// The stored version, which is zero for an empty database. A newer one is refused.
async fn version(database: &Database) -> Result<usize> {
    let first_table = if database.file.is_some() {
        sql!("FROM sqlite_master ORDER BY name = 'aist_journal' DESC LIMIT 1")
    } else {
        sql!("FROM pg_class, CAST(relname AS TEXT) AS name WHERE oid = to_regclass('aist_journal')")
    };
    let Some(Name { name }) = read(database, first_table).await? else { return Ok(0) };
    if name != "aist_journal" {
        return Err(refuse(
            database,
            "it is another program's database, not a journal; name a new file",
        ));
    }
    let stored = read(database, sql!("FROM aist_journal")).await?;
    let Version { version } = stored.ok_or_else(|| refuse(database, "its version is missing"))?;
    let known = MIGRATIONS.len();
    usize::try_from(version).ok().filter(|version| *version <= known).ok_or_else(|| {
        let problem = format!(
            "its schema has version {version}, which is newer than {known}; upgrade aist-client"
        );
        refuse(database, &problem)
    })
}

fn refuse(database: &Database, problem: &str) -> Error {
    match &database.file {
        Some(file) => unusable(format!("`{}`: {problem}", file.display())),
        None => unusable(problem),
    }
}
