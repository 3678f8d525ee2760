//! The tables' version, and the migrations that lead to it.
//!
//! The version has a table of its own, since the application may use sqlx's for its migrations.

use std::time::Duration;

use super::database::{Database, LaneName, Transaction, unusable};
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

const PATIENCE: Duration = Duration::from_secs(10);
/// A migration reads every row of a journal, however large.
const MIGRATION_LIMIT: Duration = Duration::from_secs(3600);

/// Nothing is changed before the database is known to be one that this version can use.
pub(super) async fn migrate(database: &Database) -> Result<()> {
    let transaction = |lane| Transaction::new(database, lane, PATIENCE).time_limit(MIGRATION_LIMIT);
    let mut stored = version(database).await?;
    if database.file().is_some() {
        transaction(LaneName::Direct).run("PRAGMA journal_mode = WAL").commit().await?;
    } else if stored == 0 {
        check_encoding(database).await?;
    }
    while stored < MIGRATIONS.len() {
        let migration =
            transaction(LaneName::Requests).lock("schema").with("version", MIGRATIONS.len());
        let migration =
            if database.file().is_none() { migration.run(USE_JOURNALS_SCHEMA) } else { migration };
        let scripts = |step: Migration| {
            [Some(step.both), step.postgres.filter(|_| database.file().is_none())]
        };
        let migration = MIGRATIONS
            .into_iter()
            .skip(stored)
            .flat_map(scripts)
            .flatten()
            .fold(migration, Transaction::run);
        let outcome = migration.run("UPDATE aist_journal SET version = $version").commit().await;
        // A migration fails if its work is done, as by another process that started at the same time.
        let before = std::mem::replace(&mut stored, version(database).await?);
        if stored == before {
            return outcome.and(Err(refuse(database, "its migration changed nothing")));
        }
    }
    Ok(())
}

/// In a narrower encoding, a result could fail to be stored after its call has had its effect.
async fn check_encoding(database: &Database) -> Result<()> {
    let query = "SELECT current_setting('server_encoding') AS name";
    let row = Transaction::new(database, LaneName::Reads, PATIENCE).run(query).first_row().await?;
    match row.map(|row| row.text("name")).transpose()? {
        Some(name) if name != "UTF8" && name != "SQL_ASCII" => Err(unusable(format!(
            "its database has the encoding {name}, which cannot hold all text; create one with ENCODING 'UTF8'"
        ))),
        _ => Ok(()),
    }
}

/// The stored version, which is zero for an empty database. A newer one is refused.
async fn version(database: &Database) -> Result<usize> {
    let read =
        |query: &'static str| Transaction::new(database, LaneName::Reads, PATIENCE).run(query);
    let tables = read(match database.file() {
        Some(_) => "SELECT name FROM sqlite_master ORDER BY name = 'aist_journal' DESC LIMIT 1",
        None => {
            "SELECT CAST(relname AS TEXT) AS name FROM pg_class WHERE oid = to_regclass('aist_journal')"
        }
    });
    let Some(table) = tables.first_row().await? else { return Ok(0) };
    if table.text("name")? != "aist_journal" {
        return Err(refuse(
            database,
            "it is another program's database, not a journal; name a new file",
        ));
    }
    let stored = read("SELECT version FROM aist_journal").first_row().await?;
    let version =
        stored.ok_or_else(|| refuse(database, "its version is missing"))?.number("version")?;
    usize::try_from(version).ok().filter(|version| *version <= MIGRATIONS.len()).ok_or_else(|| {
        let known = MIGRATIONS.len();
        refuse(
            database,
            &format!(
                "its schema has version {version}, which is newer than {known}; upgrade aist-client"
            ),
        )
    })
}

fn refuse(database: &Database, problem: &str) -> Error {
    match database.file() {
        Some(file) => unusable(format!("`{}`: {problem}", file.display())),
        None => unusable(problem),
    }
}
