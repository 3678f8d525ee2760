//! What the calls of one round share while they are answered.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::dispatch::Dispatcher;
use super::ledger::{CallRecord, Ledger};
use super::store::{CallStore, Deferral};
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::recovery::locked;
use crate::task::Task;
use crate::text::excerpt;

/// How a step of a round came out.
pub(crate) enum Flow<T = ()> {
    GoOn(T),
    /// The task ended while a guard waited, so no further handler runs.
    TaskEnded(Box<Task>),
}

/// Is given the time that a call's guards took, and looks whether the task has ended meanwhile.
pub(crate) type AfterGuards<'a> = &'a (dyn Fn(Duration) -> BoxFuture<'a, Result<Flow>> + Sync);

/// A ledger's latest round, with all that is needed to answer it.
pub(crate) struct Round<'a> {
    pub(super) tools: &'a Dispatcher<'a>,
    pub(super) run_context: &'a RunContext,
    pub(super) store: &'a dyn CallStore,
    pub(super) after_guards: Option<AfterGuards<'a>>,
    pub(super) has_started_a_handler: AtomicBool,
    ledger: Mutex<&'a mut Ledger>,
}

impl<'a> Round<'a> {
    pub(crate) fn new(
        tools: &'a Dispatcher<'a>,
        run_context: &'a RunContext,
        store: &'a dyn CallStore,
        ledger: &'a mut Ledger,
        after_guards: Option<AfterGuards<'a>>,
    ) -> Self {
        let has_started_a_handler = AtomicBool::new(false);
        Self {
            tools,
            run_context,
            store,
            after_guards,
            has_started_a_handler,
            ledger: Mutex::new(ledger),
        }
    }

    pub(super) fn records_where(&self, test: impl Fn(&CallRecord) -> bool) -> Vec<CallRecord> {
        self.ledger().latest.records.iter().filter(|record| test(record)).cloned().collect()
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, &'a mut Ledger> {
        locked(&self.ledger)
    }

    /// Puts `record` in the ledger and in the store.
    pub(super) fn save(
        &self,
        record: &CallRecord,
        deferral: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        self.ledger().update(record);
        self.store.save(&self.ledger().latest, record, deferral)
    }

    pub(super) fn outcome_unknown(&self, record: &CallRecord) -> Error {
        Error::new(ErrorKind::OutcomeUnknown {
            tool: excerpt(self.tools.name_meant(&record.call.name)),
            call_id: excerpt(&record.call.id),
            idempotency_key: self.store.idempotency_key(record.first_try()),
        })
    }
}
