//! A client's way into its journal, and the waiting in front of it.
//!
//! Runs that need a slot queue inside the client, and only the first asks the database for one. All
//! waiting runs share one read of the account, so the load does not grow with their number.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use futures_util::future::{BoxFuture, MaybeDone, Shared, maybe_done};
use futures_util::{FutureExt, TryFutureExt};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep};

use super::admission::{Admission, Application, Grant, Offer, SlotQueue};
use super::claim::Claimant;
use super::database::Access;
use super::occupancy::{Occupancy, Standing};
use super::record::RUNS;
use super::subject::check_name;
use super::{Journal, Subject};
use crate::error::Result;
use crate::ledger::Entry;
use crate::run_context::RunContext;
use crate::run_id::RunId;

/// How often a client with waiting runs reads the account. A freed slot idles for half of this.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a dead client can keep its place in the queue for slots.
const MAX_PLACE_KEPT: Duration = Duration::from_secs(2);

const WAIT: Admission = Admission::NoSlot { abandoned: None };

/// The next read of the account. `None` if it fails.
type Look = Shared<BoxFuture<'static, Option<Arc<Occupancy>>>>;

pub(crate) struct Gate {
    pub(crate) journal: Journal,
    queue: SlotQueue,
    first_place: tokio::sync::Mutex<()>,
    look: Mutex<Option<Look>>,
}

/// A run's place in its client's queue. Dropping it lets the next run move up.
pub(crate) struct Place<'a> {
    turn: MaybeDone<BoxFuture<'a, Option<tokio::sync::MutexGuard<'a, ()>>>>,
    /// As of the run's last try.
    was_first: bool,
}

/// An admission on its way to the caller. If the caller has left, a run that was just made is removed.
struct Undelivered(Admission);

impl Gate {
    pub(crate) fn new(journal: Journal, limit: Option<usize>, patience: Duration) -> Result<Self> {
        check_name("journal's account", &journal.account)?;
        let queue = SlotQueue {
            limit,
            waiter_id: RunId::random().to_string(),
            kept_for: journal.takeover_after.min(MAX_PLACE_KEPT),
        };
        Ok(Self {
            journal: Journal { patience, ..journal },
            queue,
            first_place: tokio::sync::Mutex::default(),
            look: Mutex::default(),
        })
    }

    /// A run that needs no slot is first at once.
    pub(crate) fn join_queue(&self, subject: &Subject) -> Place<'_> {
        let needs_slot = self.queue.limit.is_some() && subject.needs_slot();
        let turn =
            async move { if needs_slot { Some(self.first_place.lock().await) } else { None } };
        Place { turn: maybe_done(unconstrained(turn).boxed()), was_first: false }
    }

    pub(crate) async fn enter(
        &self,
        subject: &Subject,
        is_first: bool,
        run: &Arc<RunContext>,
    ) -> Result<Admission> {
        if !is_first && matches!(subject, Subject::Unkeyed) {
            return Ok(WAIT);
        }
        let application = Application {
            claimant: Claimant::new(RUNS, &self.journal, Arc::downgrade(run)),
            subject: subject.clone(),
            new_id: RunId::random().to_string(),
            is_first,
            queue: self.queue.clone(),
        };
        let mut decided =
            self.journal.spawn(|journal| apply(journal, application).map_ok(Undelivered)).await?;
        Ok(mem::replace(&mut decided.0, WAIT))
    }

    /// Waits until the run `id` has no live owner.
    pub(crate) async fn owner_gone(&self, id: &str) {
        while self.look().await.is_some_and(|account| {
            account.runs.iter().any(|run| run.id == id && run.standing == Standing::Owned)
        }) {}
    }

    /// Waits until entering is worth another try. `on_full` is called while no slot is free.
    pub(crate) async fn chance_to_enter(
        &self,
        subject: &Subject,
        place: &mut Place<'_>,
        mut on_full: impl FnMut(),
    ) {
        let (limit, since) = (self.queue.limit.unwrap_or(usize::MAX), Instant::now());
        let was_first = place.was_first;
        if was_first {
            on_full();
        }
        loop {
            let account = tokio::select! {
                biased;
                () = &mut place.turn, if !was_first => return,
                account = self.look() => account,
            };
            // If the read fails, the first run finds out why, and the others wait for their turn.
            let Some(account) = account else {
                if was_first {
                    return;
                }
                continue;
            };
            let must_renew_place = since.elapsed() > self.queue.kept_for / 3;
            let may_get_slot = account.has_room(limit) || account.abandoned().next().is_some();
            if account.has_run_of(subject) || (was_first && (may_get_slot || must_renew_place)) {
                return;
            }
            if !account.has_room(limit) {
                on_full();
            }
        }
    }

    pub(crate) async fn abandoned_runs(&self) -> Result<Vec<String>> {
        let read =
            self.journal.transact(Access::Read, self.journal.clone(), |transaction, journal| {
                Box::pin(Occupancy::read(transaction, journal, ""))
            });
        Ok(read.await?.abandoned().collect())
    }

    /// `None` if the run is no longer abandoned.
    pub(crate) async fn claim_abandoned(&self, id: &str) -> Result<Option<Grant>> {
        let input = (Claimant::new(RUNS, &self.journal, Weak::new()), id.to_owned());
        let claim = |journal: Journal| async move {
            let offer =
                journal.transact_here(Access::Write, &input, |transaction, (claimant, id)| {
                    Box::pin(async move {
                        transaction.lock(&claimant.journal.account).await?;
                        if !Occupancy::read(transaction, &claimant.journal, "")
                            .await?
                            .abandoned()
                            .any(|other| other == *id)
                        {
                            return Ok(None);
                        }
                        Offer::take(transaction, claimant, id, "ended_at IS NULL").await
                    })
                });
            Ok(offer.await?.map(|offer| offer.accept(input.0)))
        };
        self.journal.spawn(claim).await
    }

    fn look(&self) -> Look {
        let mut look = self.look.lock().unwrap_or_else(PoisonError::into_inner);
        look.take_if(|look| look.peek().is_some());
        let start = || {
            let waiter_id = self.queue.waiter_id.clone();
            let read = self.journal.spawn(|journal| async move {
                sleep(LOOK_INTERVAL).await;
                let input = (journal.clone(), waiter_id);
                journal
                    .transact_here(Access::Read, &input, |transaction, (journal, id)| {
                        Box::pin(Occupancy::read(transaction, journal, id))
                    })
                    .await
            });
            read.map(|account| account.ok().map(Arc::new)).boxed().shared()
        };
        look.get_or_insert_with(start).clone()
    }
}

async fn apply(journal: Journal, application: Application) -> Result<Admission> {
    if !application.is_first {
        // Most queued runs are new, and a read finds that out without waiting for a lock.
        let known =
            journal.transact_here(Access::Read, &application, |transaction, application| {
                Box::pin(application.find(transaction))
            });
        if known.await?.is_none() {
            return Ok(WAIT);
        }
    }
    let decided = journal.transact_here(Access::Write, &application, |transaction, application| {
        Box::pin(application.decide(transaction))
    });
    Ok(match decided.await? {
        Admission::Granted(offer) => Admission::Granted(offer.accept(application.claimant)),
        Admission::Over(outcome) => Admission::Over(outcome),
        Admission::Owned { id, task_uuid } => Admission::Owned { id, task_uuid },
        Admission::NoSlot { abandoned } => Admission::NoSlot { abandoned },
    })
}

impl Place<'_> {
    pub(crate) fn is_first(&mut self) -> bool {
        self.was_first = (&mut self.turn).now_or_never().is_some();
        self.was_first
    }
}

impl Drop for Undelivered {
    fn drop(&mut self) {
        if let Admission::Granted(grant) = &self.0
            && grant.is_new
        {
            drop(grant.record.write(Entry::Discarded));
        }
    }
}
