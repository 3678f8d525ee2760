//! Holds what the bank, the model and the callers saw against the four rules.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aist_client::journal::{
    CallState, DeferredCall, DeferredState, Journal, RunState, StoredRun, UnknownCall,
};
use aist_client::{ErrorKind, Result, Task, ToolOutput};

use super::bank::{Bank, Payment, secret};
use super::shop::{GUARD_FAULT, Shop};
use crate::support::*;

pub(super) struct Judge {
    shop: Arc<Shop>,
    journal: Journal,
    /// What callers were told of each key since it was last freed.
    outcomes: HashMap<&'static str, Told>,
    cancels: HashMap<&'static str, Cancel>,
    freed: HashSet<&'static str>,
    erased_tasks: Vec<String>,
}

/// An outcome that is meant to hold for good.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Told {
    Task(String),
    Spent,
    Approved(ToolOutput),
}

struct Cancel {
    /// How many handlers had started when it returned.
    attempts_before: usize,
    /// The idempotency keys of the calls that were marked as started by then, and so may still begin.
    started: Vec<String>,
}

/// All that the journal shows.
#[derive(Debug)]
struct Listings {
    runs: Vec<StoredRun>,
    deferred: Vec<DeferredCall>,
    unknown: Vec<UnknownCall>,
}

impl Told {
    pub(super) fn of_run(outcome: Result<Task>) -> Option<Self> {
        match outcome {
            Ok(task) => Some(Self::Task(task.uuid)),
            Err(error) => {
                let is_erased = matches!(error.kind(), ErrorKind::Erased { .. });
                (error.is_key_spent() && !is_erased).then_some(Self::Spent)
            }
        }
    }
}

impl Judge {
    pub(super) fn new(shop: &Arc<Shop>, journal: &Journal) -> Self {
        Self {
            shop: Arc::clone(shop),
            journal: journal.clone(),
            outcomes: HashMap::new(),
            cancels: HashMap::new(),
            freed: HashSet::new(),
            erased_tasks: Vec::new(),
        }
    }

    pub(super) fn note_told(&mut self, key: &'static str, told: Told) -> Result<(), String> {
        if let Told::Approved(output) = &told {
            let is_fault = output.text().contains(GUARD_FAULT);
            return if is_fault {
                Err("a guard's fault decided an approval".into())
            } else {
                Ok(())
            };
        }
        match self.outcomes.insert(key, told) {
            Some(earlier) if earlier != self.outcomes[key] => Err(format!(
                "callers of {key} disagree: {earlier:?}, and then {:?}",
                self.outcomes[key]
            )),
            _ => Ok(()),
        }
    }

    pub(super) async fn note_cancel(
        &mut self,
        key: &'static str,
        run: &StoredRun,
        is_typed: bool,
    ) -> Result<(), String> {
        // The listing comes first, so that a call that ends meanwhile is in one or the other.
        let started = self.listings().await.started();
        let attempts_before = self.shop.bank().attempts.len();
        self.cancels.entry(key).or_insert(Cancel { attempts_before, started });
        match &run.task {
            _ if run.is_erased => Ok(()),
            // The first task of a typed run has ended, and the second is never made.
            Some(task) if is_typed && task.text().contains("Done") => {
                self.note_told(key, Told::Spent)
            }
            Some(task) => self.note_told(key, Told::Task(task.uuid.clone())),
            None => {
                assert!(matches!(run.state, RunState::Failed | RunState::Canceling), "{run:?}");
                self.note_told(key, Told::Spent)
            }
        }
    }

    /// `keys` are those of the prefix that had no job at work.
    pub(super) fn note_erasure(&mut self, keys: &[&str]) {
        for task in self.shop.service.tasks() {
            if task.request.input[0].text().is_some_and(|key| keys.contains(&key)) {
                self.erased_tasks.push(task.uuid);
            }
        }
    }

    pub(super) fn note_freed(&mut self, key: &'static str) {
        self.outcomes.remove(key);
        self.cancels.remove(key);
        self.freed.insert(key);
    }

    /// A key in `busy` has a job at work, whose payments the journal need not show yet.
    pub(super) async fn check(&self, busy: &[&str]) -> Result<(), String> {
        self.check_paid_once()?;
        self.check_nothing_starts_after_a_cancel()?;
        // A reclaim can own a run for a moment, which hides its calls from `unknown_calls`.
        for _ in 0..100 {
            if self.check_listings(&self.listings().await, busy).is_ok() {
                return Ok(());
            }
            tokio::time::sleep(TICK).await;
        }
        self.check_listings(&self.listings().await, busy)
    }

    fn check_paid_once(&self) -> Result<(), String> {
        let bank = self.shop.bank();
        let mut counts = HashMap::new();
        for payment in &bank.payments {
            let earlier = counts.entry((&payment.task_uuid, payment.order)).or_insert(0);
            if *earlier > payment.receipts_heard {
                return Err(format!("paid twice: {payment:?}"));
            }
            *earlier += usize::from(!bank.overlooked.contains(&payment.idempotency_key));
        }
        let mut tasks = HashMap::new();
        for payment in bank.payments.iter().filter(|payment| !self.freed.contains(payment.key)) {
            if *tasks.entry(payment.key).or_insert(&payment.task_uuid) != &payment.task_uuid {
                return Err(format!("a second task of one key paid: {payment:?}"));
            }
        }
        Ok(())
    }

    fn check_nothing_starts_after_a_cancel(&self) -> Result<(), String> {
        let bank = self.shop.bank();
        for (key, cancel) in &self.cancels {
            let mut later = bank.attempts[cancel.attempts_before..].iter();
            let is_new = |attempt: &&Payment| !cancel.started.contains(&attempt.idempotency_key);
            if let Some(attempt) = later.find(|attempt| attempt.key == *key && is_new(attempt)) {
                return Err(format!("a handler started after a cancel: {attempt:?}"));
            }
        }
        Ok(())
    }

    fn check_listings(&self, listings: &Listings, busy: &[&str]) -> Result<(), String> {
        let bank = self.shop.bank();
        for payment in bank.payments.iter().filter(|payment| !busy.contains(&payment.key)) {
            if !self.is_accounted_for(payment, &bank, listings) {
                let is_erased = self.erased_tasks.contains(&payment.task_uuid);
                return Err(format!("paid, and listed nowhere (erased: {is_erased}): {payment:?}"));
            }
        }
        let text = format!("{listings:?}");
        match self.erased_tasks.iter().find(|uuid| text.contains(&secret(uuid))) {
            Some(uuid) => Err(format!("the erased task {uuid} can be read: {text}")),
            None => Ok(()),
        }
    }

    fn is_accounted_for(&self, payment: &Payment, bank: &Bank, listings: &Listings) -> bool {
        let id = &payment.idempotency_key;
        let is_unknown = listings.unknown.iter().any(|unknown| {
            unknown.idempotency_key == *id && unknown.call.name.ends_with(&payment.tool)
        });
        if is_unknown || listings.has_receipt(id) || bank.overlooked.contains(id) {
            return true;
        }
        let run =
            listings.runs.iter().find(|run| run.task_uuid.as_ref() == Some(&payment.task_uuid));
        let is_freed = self.freed.contains(payment.key);
        if bank.confirmed.contains(id) {
            // A stored answer goes with an erasure or a prune.
            run.is_some_and(|run| run.is_erased) || (is_freed && run.is_none())
        } else {
            is_freed && run.is_none() && !payment.is_approved
        }
    }

    async fn listings(&self) -> Listings {
        Listings {
            runs: self.journal.list_runs(None, 99).await.unwrap().runs,
            deferred: self.journal.list_deferred_calls(None, None, 99).await.unwrap().calls,
            unknown: self.journal.unknown_calls().await.unwrap(),
        }
    }
}

impl Listings {
    fn has_receipt(&self, id: &str) -> bool {
        let calls = self.runs.iter().flat_map(|run| &run.calls);
        let of_runs =
            calls.filter(|call| call.idempotency_key == id).map(|call| match &call.state {
                CallState::Finished(output) => Some(output),
                _ => None,
            });
        let approved = self.deferred.iter().filter(|call| call.idempotency_key == id);
        let outputs = of_runs.chain(approved.map(|call| call.output.as_ref()));
        outputs.flatten().any(|output| output.text().starts_with("receipt"))
    }

    fn started(&self) -> Vec<String> {
        let calls = self.runs.iter().flat_map(|run| &run.calls);
        let of_runs = calls.filter(|call| call.state == CallState::Started);
        let approved = self.deferred.iter().filter(|call| call.state == DeferredState::Started);
        let approved = approved.map(|call| call.idempotency_key.clone());
        of_runs.map(|call| call.idempotency_key.clone()).chain(approved).collect()
    }
}
