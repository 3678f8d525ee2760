//! Leases for a client with no journal. They share its slots and keep its runs apart, and store nothing.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::contract::{
    Entry, Grant, KnownTask, Lease, LeaseAnswer, Leases, NewTask, Obstacle, Subject, TaskState,
};
use super::driven_tasks::{DrivenTask, DrivenTasks};
use super::slots::{Slot, Slots};
use crate::context::{Event, RunContext};
use crate::error::{Error, Result};
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, LedgerRound};

#[derive(Clone)]
pub(crate) struct MemoryLeases {
    slots: Option<Arc<Slots>>,
    driven_tasks: Arc<DrivenTasks>,
}

/// Gives up its slot and its task when it is dropped.
struct MemoryLease {
    shared: MemoryLeases,
    run: Arc<RunContext>,
    /// The task that is to be resumed, if any.
    resumed_uuid: Option<String>,
    slot: Option<Slot>,
    task: Option<DrivenTask>,
}

impl MemoryLeases {
    pub(crate) fn new(limit: Option<usize>) -> Self {
        Self { slots: limit.map(Slots::new), driven_tasks: Arc::default() }
    }
}

impl Leases for MemoryLeases {
    fn lease(&self, subject: Subject<'_>, run: &Arc<RunContext>) -> Result<Box<dyn Lease>> {
        let resumed_uuid = match subject {
            Subject::NewTask(NewTask { key: None, .. }) => None,
            Subject::Task(uuid) => Some(uuid.into()),
            _ => {
                return Err(Error::invalid_input(
                    "a key needs a journal; turn on the feature `sqlite` or `postgres`, and give the client one",
                ));
            }
        };
        let shared = self.clone();
        let run = Arc::clone(run);
        Ok(Box::new(MemoryLease { shared, run, resumed_uuid, slot: None, task: None }))
    }

    fn abandoned_runs(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        Box::pin(ready(Ok(Vec::new())))
    }
}

impl MemoryLease {
    fn try_to_own(&mut self) -> LeaseAnswer {
        let MemoryLeases { slots, driven_tasks } = &self.shared;
        if let Some(uuid) = &self.resumed_uuid {
            self.task = self.task.take().or_else(|| driven_tasks.try_mark(uuid));
            if self.task.is_none() {
                return LeaseAnswer::Wait(Obstacle::Owner);
            }
            self.slot = slots.as_ref().map(Slots::take_beyond_limit);
            let task_uuid = Some(uuid.clone());
            return LeaseAnswer::Granted(Grant {
                task: TaskState::Unread,
                task_uuid,
                ..Grant::default()
            });
        }
        if let Some(slots) = slots {
            self.slot = self.slot.take().or_else(|| slots.try_take());
            if self.slot.is_none() {
                return LeaseAnswer::Wait(Obstacle::Slot { abandoned: Vec::new() });
            }
        }
        LeaseAnswer::Granted(Grant::default())
    }
}

impl Lease for MemoryLease {
    fn ask(&mut self) -> BoxFuture<'_, Result<LeaseAnswer>> {
        Box::pin(async { Ok(self.try_to_own()) })
    }

    fn wait(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(uuid) = &self.resumed_uuid {
                self.task = Some(self.shared.driven_tasks.mark(uuid).await);
            } else if let Some(slots) = &self.shared.slots {
                self.run.emit(|origin| Event::Queued { origin });
                self.slot = Some(slots.queue().await);
            }
        })
    }

    fn look_up_task(&self) -> BoxFuture<'static, Option<KnownTask>> {
        Box::pin(ready(None))
    }

    fn name_task<'a>(&'a mut self, uuid: &'a str) -> BoxFuture<'a, Result<bool>> {
        self.task = self.task.take().or_else(|| self.shared.driven_tasks.try_mark(uuid));
        Box::pin(ready(Ok(self.task.is_some())))
    }

    fn write(&self, _: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn note_failure(&mut self, _: &Error) {}
}

impl CallStore for MemoryLease {
    fn idempotency_key(&self, first_try: CallPosition) -> String {
        first_try.idempotency_key(self.run.id)
    }

    fn save(
        &self,
        _: &LedgerRound,
        _: &CallRecord,
        _: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        Box::pin(ready(Ok(())))
    }
}
