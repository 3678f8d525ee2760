//! Renews every lease of this process in one transaction, in a lane of its own (invariant 4).

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::database::{Database, LaneName, Transaction};
use crate::context::{RunContext, StopReason};
use crate::error::Result;
use crate::recovery::locked;

/// Several beats in a row may then fail before anything is taken over.
const BEATS_PER_TAKEOVER: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

pub(super) struct Heartbeat {
    /// By the lease's name.
    leases: Mutex<HashMap<String, RenewedLease>>,
    next_beat: Mutex<Instant>,
    rescheduled: Notify,
}

struct RenewedLease {
    table: &'static str,
    row_id: String,
    interval: Duration,
    /// The run to stop if the row turns out to be taken over or revoked. It is set only while the row
    /// is sure to have this lease's name.
    run: Option<Arc<RunContext>>,
}

/// Keeps a lease renewed until it is dropped.
pub(super) struct Renewal {
    heartbeat: Arc<Heartbeat>,
    name: String,
}

impl Heartbeat {
    pub(super) fn start(database: &Arc<Database>) -> Arc<Self> {
        let next_beat = Mutex::new(Instant::now() + LONGEST_PAUSE);
        let heartbeat =
            Arc::new(Self { leases: Mutex::default(), next_beat, rescheduled: Notify::new() });
        database.runtime.spawn(Arc::clone(&heartbeat).beat(Arc::downgrade(database)));
        heartbeat
    }

    pub(super) fn renew(
        self: &Arc<Self>,
        name: &str,
        table: &'static str,
        row_id: &str,
        takeover: Duration,
    ) -> Renewal {
        let interval = (takeover / BEATS_PER_TAKEOVER).min(LONGEST_PAUSE);
        let lease = RenewedLease { table, row_id: row_id.into(), interval, run: None };
        locked(&self.leases).insert(name.into(), lease);
        self.beat_within(interval);
        Renewal { heartbeat: Arc::clone(self), name: name.into() }
    }

    /// Whether an owner that looks dead is a live lease of this very process, as after the machine
    /// has slept. It is then renewed at once.
    pub(super) fn revives(&self, owner: Option<&str>) -> bool {
        let is_ours = owner.is_some_and(|name| locked(&self.leases).contains_key(name));
        if is_ours {
            self.beat_within(Duration::ZERO);
        }
        is_ours
    }

    pub(super) fn beat_within(&self, time: Duration) {
        let (mut next_beat, wanted) = (locked(&self.next_beat), Instant::now() + time);
        if wanted < *next_beat {
            *next_beat = wanted;
            self.rescheduled.notify_one();
        }
    }

    async fn beat(self: Arc<Self>, database: Weak<Database>) {
        loop {
            let due = *locked(&self.next_beat);
            if timeout_at(due, self.rescheduled.notified()).await.is_ok() {
                continue;
            }
            *locked(&self.next_beat) = Instant::now() + LONGEST_PAUSE;
            let interval = locked(&self.leases).values().map(|lease| lease.interval).min();
            let (Some(interval), Some(database)) = (interval, database.upgrade()) else { continue };
            self.beat_within(interval);
            if let Err(error) = self.renew_all(&database).await {
                tracing::warn!(%error, "the journal missed a heartbeat");
            }
        }
    }

    async fn renew_all(&self, database: &Database) -> Result<()> {
        let (mut ids, mut names, mut expected) = (Vec::new(), Vec::new(), HashSet::new());
        let mut tables = HashSet::new();
        for (name, lease) in &*locked(&self.leases) {
            tables.insert(lease.table);
            ids.push(lease.row_id.clone());
            names.push(name.clone());
            expected.extend(lease.run.as_ref().map(|_| name.clone()));
        }
        let mut beat = Transaction::new(database, LaneName::Heartbeat, Duration::ZERO)
            .with("ids", ids)
            .with("names", names);
        for table in tables {
            let ours = format!("FROM {table} WHERE id IN ($ids) AND owner IN ($names)");
            // A locked row is being written by its owner, which renews it too.
            beat = beat.run(format!(
                "UPDATE {table} SET owned_until = $now + takeover_ms
                 WHERE id IN (SELECT id {ours} $skip_locked)"
            ));
            beat = beat.run(format!("SELECT owner, is_revoked {ours}"));
        }
        for row in beat.commit().await? {
            let name = row.text("owner")?;
            expected.remove(&name);
            if row.flag("is_revoked")? {
                locked(&self.leases)
                    .get(&name)
                    .and_then(|lease| lease.run.as_ref())
                    .inspect(|run| run.revoke());
            }
        }
        for name in expected {
            let run = locked(&self.leases).get_mut(&name).and_then(|lease| lease.run.take());
            run.inspect(|run| run.stop(StopReason::TakenOver));
        }
        Ok(())
    }
}

impl Renewal {
    /// Sets the run to stop if the row is taken over.
    pub(super) fn watch_for(&self, run: Option<&Arc<RunContext>>) {
        if let Some(lease) = locked(&self.heartbeat.leases).get_mut(&self.name) {
            lease.run = run.cloned();
        }
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        locked(&self.heartbeat.leases).remove(&self.name);
    }
}
