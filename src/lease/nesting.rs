//! Finds out when runs that handlers have started wait for slots that can never come free.
//!
//! A run that awaits an inner run cannot end before that one. So once as many runs wait for queued inner
//! runs as there are slots, none of them ever will.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::context::{Event, RunContext, RunId};
use crate::error::{Error, Result};
use crate::recovery::locked;

tokio::task_local! {
    /// The runs that the current future is a part of, each with the client whose slot it holds.
    static OUTER_RUNS: Vec<(Arc<Nesting>, RunId)>;
}

/// Belongs to one client.
pub(crate) struct Nesting {
    slots: usize,
    /// The runs that hold a slot and wait for queued inner runs, each with the number of those.
    blocked: Mutex<HashMap<RunId, usize>>,
}

/// Counts a queued run's outer runs as blocked until it is dropped.
pub(crate) struct Queued {
    nesting: Arc<Nesting>,
    outer_runs: Vec<RunId>,
}

impl Nesting {
    pub(crate) fn new(slots: Option<usize>) -> Arc<Self> {
        Arc::new(Self { slots: slots.unwrap_or(usize::MAX), blocked: Mutex::default() })
    }

    /// Runs `work`, during which the run with this `id` holds a slot.
    pub(crate) fn holding_slot<F: Future>(
        self: &Arc<Self>,
        id: RunId,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let mut runs = OUTER_RUNS.try_with(Clone::clone).unwrap_or_default();
        runs.push((Arc::clone(self), id));
        OUTER_RUNS.scope(runs, work)
    }

    /// Announces that a run has found no free slot. It fails if none can come free.
    pub(crate) fn queue(self: &Arc<Self>, context: &RunContext) -> Result<Queued> {
        let outer_runs = OUTER_RUNS.try_with(Clone::clone).unwrap_or_default().into_iter();
        let of_this_client = outer_runs.filter(|(nesting, _)| Arc::ptr_eq(nesting, self));
        let outer_runs: Vec<_> = of_this_client.map(|(_, id)| id).collect();

        let mut blocked = locked(&self.blocked);
        let newly_blocked = outer_runs.iter().filter(|id| !blocked.contains_key(id)).count();
        if newly_blocked > 0 && blocked.len() + newly_blocked >= self.slots {
            return Err(Error::invalid_input(
                "a handler has started this run, and every slot is held by a run that waits for such a one; raise `max_active_tasks`, or give inner runs a client of their own",
            ));
        }
        for id in &outer_runs {
            *blocked.entry(*id).or_default() += 1;
        }
        drop(blocked);
        context.emit(|origin| Event::Queued { origin });
        Ok(Queued { nesting: Arc::clone(self), outer_runs })
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        let mut blocked = locked(&self.nesting.blocked);
        for id in &self.outer_runs {
            blocked.entry(*id).and_modify(|inner_runs| *inner_runs -= 1);
        }
        blocked.retain(|_, inner_runs| *inner_runs > 0);
    }
}
