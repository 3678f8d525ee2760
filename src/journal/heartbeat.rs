//! Renews everything that this process owns, in one transaction (invariant 4).

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::database::{Access, Pool, Transaction, sql};
use crate::error::Result;
use crate::run_context::RunContext;
use crate::stop::StopReason;

/// Several beats in a row may then fail before anything is taken over.
const BEATS_PER_TAKEOVER: u32 = 5;

#[derive(Default)]
pub(super) struct Heartbeat {
    /// By the name of the owner, which differs for each claim.
    rows: Mutex<HashMap<String, OwnedRow>>,
    added: Notify,
}

pub(super) struct OwnedRow {
    pub(super) table: &'static str,
    pub(super) id: String,
    pub(super) takeover_after: Duration,
    pub(super) renewed: Instant,
    /// Is stopped if the row turns out to have been taken over.
    pub(super) run: Weak<RunContext>,
}

/// For each table, the ids and the owners of the rows to renew.
type Renewals = HashMap<&'static str, (Vec<String>, Vec<String>)>;

impl Heartbeat {
    pub(super) fn add(&self, owner: String, row: OwnedRow) {
        self.rows().insert(owner, row);
        self.added.notify_one();
    }

    /// Whether the row was still being renewed.
    pub(super) fn remove(&self, owner: &str) -> bool {
        self.rows().remove(owner).is_some()
    }

    pub(super) async fn beat(&self, pool: &Pool) {
        loop {
            let time_left = |row: &OwnedRow| {
                (row.takeover_after / BEATS_PER_TAKEOVER).saturating_sub(row.renewed.elapsed())
            };
            let next = self.rows().values().map(time_left).min();
            match next {
                Some(Duration::ZERO) => self.renew_all(pool).await,
                Some(time) => drop(timeout(time, self.added.notified()).await),
                None => self.added.notified().await,
            }
        }
    }

    async fn renew_all(&self, pool: &Pool) {
        let mut renewals = Renewals::new();
        for (owner, row) in self.rows().iter_mut() {
            row.renewed = Instant::now();
            let (ids, owners) = renewals.entry(row.table).or_default();
            ids.push(row.id.clone());
            owners.push(owner.clone());
        }
        let renewed =
            pool.transact(Access::Write, Duration::ZERO, &renewals, |transaction, renewals| {
                Box::pin(renew(transaction, renewals))
            });
        let Ok(renewed) = renewed
            .await
            .inspect_err(|error| tracing::warn!(%error, "the journal missed a heartbeat"))
        else {
            return;
        };
        let lost = renewals
            .values()
            .flat_map(|(_, owners)| owners)
            .filter(|owner| !renewed.contains(*owner));
        for owner in lost {
            let run = self.rows().remove(owner).and_then(|row| row.run.upgrade());
            if let Some(run) = run {
                run.stop(StopReason::TakenOver);
            }
        }
    }

    fn rows(&self) -> MutexGuard<'_, HashMap<String, OwnedRow>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives the owners that still have their rows.
async fn renew(transaction: &mut Transaction, renewals: &Renewals) -> Result<HashSet<String>> {
    #[derive(Deserialize)]
    struct Renewed {
        owner: String,
    }
    let mut renewed = HashSet::new();
    for (table, (ids, owners)) in renewals {
        let text = format!(
            "UPDATE {table} SET owned_until = NOW_MS + takeover_ms
             WHERE id IN (SELECT value FROM ITEMS($1)) AND owner IN (SELECT value FROM ITEMS($2))
             RETURNING owner"
        );
        let rows: Vec<Renewed> = transaction.rows(&sql!(text, json!(ids), json!(owners))).await?;
        renewed.extend(rows.into_iter().map(|row| row.owner));
    }
    Ok(renewed)
}
