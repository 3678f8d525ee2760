//! The tables' version, and the migrations that lead to it.
//!
//! The version has a table of its own, since the application may use sqlx's for its migrations.

use serde::Deserialize;

use super::database::{Transaction, sql, unusable};
use crate::error::Result;

/// Each leads from the version before it, and is never edited once released.
const MIGRATIONS: [&str; 1] = [include_str!("v1.sql")];

#[derive(Deserialize)]
struct Stored {
    version: usize,
}

/// The stored version, which is zero for an empty database. A newer one is refused.
pub(super) async fn version(transaction: &mut Transaction) -> Result<usize> {
    if !transaction.has_journal().await? {
        return Ok(0);
    }
    let stored = transaction.first(&sql!("SELECT version FROM aist_journal")).await?;
    let Stored { version } = stored.ok_or_else(|| unusable("its version is missing"))?;
    if version > MIGRATIONS.len() {
        return Err(unusable(format!(
            "its schema has version {version}, which is newer than {}; upgrade aist-client",
            MIGRATIONS.len()
        )));
    }
    Ok(version)
}

pub(super) async fn migrate(transaction: &mut Transaction) -> Result<()> {
    transaction.lock("schema").await?;
    let stored = version(transaction).await?;
    for (version, migration) in (1_u32..).zip(MIGRATIONS).skip(stored) {
        transaction.run_script(migration).await?;
        transaction.execute(&sql!("UPDATE aist_journal SET version = $1", version)).await?;
    }
    Ok(())
}
