//! Leases for a client with no journal. They share its slots and keep its runs apart, and store nothing.

use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::contract::{CleanupSettings, Grant, Lease, Leases, TaskState};
use super::driven_tasks::{DrivenTask, DrivenTasks};
use super::nesting::Nesting;
use super::slots::{Slot, Slots};
use crate::context::{RunContext, RunId};
use crate::error::{Error, Result};
use crate::task::TaskRequest;
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, LedgerRound};

#[derive(Clone)]
pub(crate) struct MemoryLeases {
    slots: Option<Arc<Slots>>,
    nesting: Arc<Nesting>,
    driven_tasks: Arc<DrivenTasks>,
}

/// Frees its slot and its task when it is dropped.
struct MemoryLease {
    shared: MemoryLeases,
    context: Arc<RunContext>,
    /// What its idempotency keys start with. It is text, since formatting an id for each key is slow.
    key_prefix: String,
    /// The task that is to be resumed, if any.
    resumed_uuid: Option<String>,
    slot: Option<Slot>,
    task: Option<DrivenTask>,
}

impl MemoryLeases {
    pub(crate) fn new(limit: Option<usize>, nesting: Arc<Nesting>) -> Self {
        Self { slots: limit.map(Slots::new), nesting, driven_tasks: Arc::default() }
    }

    fn lease(&self, id: RunId, context: &Arc<RunContext>) -> MemoryLease {
        MemoryLease {
            shared: self.clone(),
            context: Arc::clone(context),
            key_prefix: id.to_string(),
            resumed_uuid: None,
            slot: None,
            task: None,
        }
    }
}

impl Leases for MemoryLeases {
    fn for_new_task(
        &self,
        key: Option<&str>,
        _: &TaskRequest,
        earlier_tasks: &[String],
        context: &Arc<RunContext>,
        _: CleanupSettings,
    ) -> Result<Box<dyn Lease>> {
        if key.is_some() {
            return Err(Error::invalid_input(
                "a key needs a journal; turn on the feature `sqlite` or `postgres`, and give the client one",
            ));
        }
        // Each task of a typed run counts its rounds from 1, and no two calls may share a key.
        let id = if earlier_tasks.is_empty() { context.id } else { RunId::random() };
        Ok(Box::new(self.lease(id, context)))
    }

    fn for_resume(
        &self,
        uuid: &str,
        context: &Arc<RunContext>,
        _: CleanupSettings,
    ) -> Result<Box<dyn Lease>> {
        Ok(Box::new(MemoryLease {
            resumed_uuid: Some(uuid.into()),
            ..self.lease(context.id, context)
        }))
    }
}

impl MemoryLease {
    async fn take_slot(&mut self) -> Result<Grant> {
        self.context.check_detach().and(self.context.check())?;
        let Some(slots) = &self.shared.slots else { return Ok(Grant::default()) };
        self.slot = slots.try_take();
        if self.slot.is_none() {
            let _queued = self.shared.nesting.queue(&self.context)?;
            self.slot = Some(self.context.while_queued(slots.queue()).await?);
        }
        Ok(Grant::default())
    }

    async fn take_task(&mut self, uuid: String) -> Result<Grant> {
        self.task = Some(self.context.while_waiting(self.shared.driven_tasks.mark(&uuid)).await?);
        self.slot = self.shared.slots.as_ref().map(Slots::take_beyond_limit);
        Ok(Grant { task: TaskState::Unread, task_uuid: Some(uuid), ..Grant::default() })
    }
}

impl Lease for MemoryLease {
    fn acquire(&mut self) -> BoxFuture<'_, Result<Grant>> {
        match self.resumed_uuid.clone() {
            Some(uuid) => Box::pin(self.take_task(uuid)),
            None => Box::pin(self.take_slot()),
        }
    }

    fn record_task<'a>(&'a mut self, uuid: &'a str) -> BoxFuture<'a, Result<bool>> {
        self.task = self.task.take().or_else(|| self.shared.driven_tasks.try_mark(uuid));
        Box::pin(ready(Ok(self.task.is_some())))
    }
}

impl CallStore for MemoryLease {
    fn idempotency_key(&self, first_try: CallPosition) -> String {
        first_try.idempotency_key(&self.key_prefix)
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
