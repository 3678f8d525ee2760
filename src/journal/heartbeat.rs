//! Renews every lease of one `Journal::open` in one transaction, in a lane of its own (invariant 4).

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::database::{Database, Job, Lane, Sql, row, sql};
use super::lease_status::LeaseStatus;
use crate::context::StopReason;
use crate::error::Result;
use crate::recovery::locked;

/// An outage is ridden out if it is shorter than the nine beats that a lease has left.
const BEATS_PER_TAKEOVER: u32 = 10;
/// After a failure the beats come this much faster, to be ahead of any rival once the database is back.
const TRIES_PER_BEAT: u32 = 10;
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
    status: Arc<LeaseStatus>,
    /// Whether the row is sure to have this lease's name, so that another name means a takeover.
    is_held: bool,
}

row! { struct Renewed { owner: String, is_revoked: bool } }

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
        status: &Arc<LeaseStatus>,
    ) -> Renewal {
        let interval = (takeover / BEATS_PER_TAKEOVER).min(LONGEST_PAUSE);
        let lease = RenewedLease {
            table,
            row_id: row_id.into(),
            interval,
            status: Arc::clone(status),
            is_held: false,
        };
        locked(&self.leases).insert(name.into(), lease);
        self.beat_within(interval);
        Renewal { heartbeat: Arc::clone(self), name: name.into() }
    }

    /// Whether an owner that looks dead is a live lease of this very process, as after the machine
    /// has slept. It is then renewed at once.
    pub(super) fn revives(&self, owner: Option<&str>) -> bool {
        let is_ours = owner.is_some_and(|name| {
            locked(&self.leases).get(name).is_some_and(|lease| !lease.status.is_stalled())
        });
        if is_ours {
            self.beat_within(Duration::ZERO);
        }
        is_ours
    }

    pub(super) fn beat_within(&self, time: Duration) {
        let mut next_beat = locked(&self.next_beat);
        let wanted = Instant::now() + time;
        if wanted < *next_beat {
            *next_beat = wanted;
            self.rescheduled.notify_one();
        }
    }

    async fn beat(self: Arc<Self>, database: Weak<Database>) {
        let mut is_failing = false;
        loop {
            let due = *locked(&self.next_beat);
            if timeout_at(due, self.rescheduled.notified()).await.is_ok() {
                continue;
            }
            *locked(&self.next_beat) = Instant::now() + LONGEST_PAUSE;
            let interval = locked(&self.leases).values().map(|lease| lease.interval).min();
            let (Some(interval), Some(database)) = (interval, database.upgrade()) else { continue };
            self.beat_within(interval);
            let outcome = self.renew_all(&database).await;
            if let Err(error) = &outcome {
                self.beat_within(interval / TRIES_PER_BEAT);
                if !is_failing {
                    tracing::warn!(%error, "the journal missed a heartbeat");
                }
            }
            is_failing = outcome.is_err();
        }
    }

    async fn renew_all(&self, database: &Database) -> Result<()> {
        let mut ids = Vec::new();
        let mut names = Vec::new();
        let mut expected = HashSet::new();
        let mut tables = HashSet::new();
        for (name, lease) in
            locked(&self.leases).iter().filter(|(_, lease)| !lease.status.is_stalled())
        {
            tables.insert(lease.table);
            ids.push(lease.row_id.clone());
            names.push(name.clone());
            expected.extend(lease.is_held.then(|| name.clone()));
        }
        let beat = Job::new(database, Lane::Heartbeat, &"".into(), Duration::ZERO).run(async move |transaction| {
            let mut renewed = Vec::new();
            for table in tables.iter().copied().map(Sql::text) {
                let ours = sql!("FROM {table} WHERE id IN ({ids}) AND owner IN ({names})", table, ids, names);
                // A locked row is being written by its owner, which renews it too.
                let renew = sql!(
                    "UPDATE {table} SET owned_until = {now} + takeover_ms WHERE id IN (SELECT id {ours} {skip_locked})",
                    table, ours,
                );
                transaction.execute(&renew).await?;
                renewed.extend(transaction.select(&ours).await?);
            }
            Ok(renewed)
        });
        for Renewed { owner, is_revoked } in beat.await? {
            expected.remove(&owner);
            if is_revoked && let Some(status) = self.held_lease(&owner) {
                status.revoke();
            }
        }
        for status in expected.iter().filter_map(|name| self.held_lease(name)) {
            status.context.stop(StopReason::TakenOver);
        }
        Ok(())
    }

    fn held_lease(&self, name: &str) -> Option<Arc<LeaseStatus>> {
        locked(&self.leases)
            .get(name)
            .filter(|lease| lease.is_held)
            .map(|lease| Arc::clone(&lease.status))
    }
}

impl Renewal {
    /// While the row is held, the run is stopped if the row is taken over or revoked.
    pub(super) fn set_held(&self, is_held: bool) {
        if let Some(lease) = locked(&self.heartbeat.leases).get_mut(&self.name) {
            lease.is_held = is_held;
        }
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        locked(&self.heartbeat.leases).remove(&self.name);
    }
}
