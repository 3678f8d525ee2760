//! Holds what the bank, the model and the callers saw against the rules.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aist_client::journal::{
    CallState, DeferredCall, DeferredState, Journal, RunState, StoredRun, UnknownCall,
};
use aist_client::{ErrorKind, Result, Task, ToolOutput};

use super::bank::{Bank, Payment, secret};
use super::clerk::GUARD_FAULT;
use super::shop::Shop;
use crate::support::*;

pub(super) struct Judge {
    shop: Arc<Shop>,
    journal: Journal,
    /// What callers were told of each key since it was last freed.
    outcomes: HashMap<&'static str, Told>,
    cancels: HashMap<&'static str, Cancel>,
    /// The tasks whose records were forgotten or pruned.
    freed_tasks: HashSet<String>,
    /// The idempotency key of each denied call, and how many handlers had started by then.
    denials: Vec<(String, usize)>,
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
    /// The idempotency keys of the calls that a live owner had marked as started, and so may still begin.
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
            freed_tasks: HashSet::new(),
            denials: Vec::new(),
            erased_tasks: Vec::new(),
        }
    }

    pub(super) fn note_told(&mut self, key: &'static str, told: Told) -> Result<(), String> {
        if let Told::Approved(output) = &told {
            let is_final =
                ![GUARD_FAULT, "may have had"].iter().any(|words| output.text().contains(words));
            return if is_final {
                Ok(())
            } else {
                Err(format!("an approval ended with {output:?}"))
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
        is_busy: bool,
    ) -> Result<(), String> {
        // The listing comes first, so that a call that ends meanwhile is in one or the other.
        let started = if is_busy { self.listings().await.started() } else { Vec::new() };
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

    pub(super) fn note_denial(&mut self, idempotency_key: String) {
        self.denials.push((idempotency_key, self.shop.bank().attempts.len()));
    }

    /// The tasks of the keys with this prefix, of which the journal has anything.
    pub(super) async fn stored_tasks(&self, prefix: &str) -> Vec<String> {
        let Listings { runs, deferred, .. } = self.listings().await;
        let of_runs = runs.into_iter().map(|run| (run.key, run.task_uuid));
        let of_calls = deferred.into_iter().map(|call| (call.key, Some(call.task_uuid)));
        let has_prefix = |key: String| key.starts_with(prefix);
        of_runs
            .chain(of_calls)
            .filter_map(|(key, uuid)| uuid.filter(|_| key.is_some_and(has_prefix)))
            .collect()
    }

    pub(super) fn note_erasure(&mut self, tasks: Vec<String>) {
        self.erased_tasks.extend(tasks);
    }

    /// Looks which records a `forget` or a `prune` has removed.
    pub(super) async fn note_removals(&mut self) {
        let attempts = self.shop.bank().attempts.clone();
        let runs = self.listings().await.runs;
        let is_gone = |uuid: &String| runs.iter().all(|run| run.task_uuid.as_ref() != Some(uuid));
        // A call that was deferred is paid later, even if its run is gone by then.
        let deferred = self.listings().await.deferred.into_iter().map(|call| call.task_uuid);
        let tasks = attempts.into_iter().map(|attempt| attempt.task_uuid).chain(deferred);
        self.freed_tasks.extend(tasks.filter(is_gone));
    }

    pub(super) fn note_freed(&mut self, key: &'static str) {
        self.outcomes.remove(key);
        self.cancels.remove(key);
    }

    /// For the time when no job is at work. Only a key may keep a task then, or a detach that `kept` it.
    pub(super) async fn check_slots(&self, kept: &[String]) -> Result<(), String> {
        let runs = self.listings().await.runs;
        let mut may_live: Vec<_> = kept.iter().collect();
        for run in &runs {
            let is_kept =
                run.key.is_some() || run.task_uuid.as_ref().is_some_and(|uuid| kept.contains(uuid));
            match run.state {
                RunState::Finished | RunState::Failed => {}
                RunState::Active if is_kept => may_live.extend(&run.task_uuid),
                _ => return Err(format!("a slot is held: {run:?}")),
            }
        }
        let tasks = self.shop.service.tasks();
        match tasks
            .iter()
            .find(|task| !task.status.is_terminal() && !may_live.contains(&&task.uuid))
        {
            Some(task) => Err(format!("the task {} has leaked: {runs:?}", task.uuid)),
            None => Ok(()),
        }
    }

    /// A key in `busy` has a job at work, whose payments the journal need not show yet. `None` stands for the
    /// jobs with no key.
    pub(super) async fn check(&self, busy: &[Option<&str>]) -> Result<(), String> {
        self.shop.wrong_reports.entries().into_iter().next().map_or(Ok(()), Err)?;
        self.check_paid_once()?;
        self.check_each_key_has_one_call()?;
        self.check_each_receipt_was_paid()?;
        self.check_nothing_starts_after_a_cancel()?;
        self.check_no_denied_call_runs()?;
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
        for payment in &bank.payments {
            if let Some(key) = &payment.key
                && !self.freed_tasks.contains(&payment.task_uuid)
                && *tasks.entry(key).or_insert(&payment.task_uuid) != &payment.task_uuid
            {
                return Err(format!("a second task of one key paid: {payment:?}"));
            }
        }
        Ok(())
    }

    fn check_each_key_has_one_call(&self) -> Result<(), String> {
        let bank = self.shop.bank();
        let mut calls = HashMap::new();
        for attempt in &bank.attempts {
            let values = (&attempt.task_uuid, attempt.order, &attempt.memo);
            if *calls.entry(&attempt.idempotency_key).or_insert(values) != values {
                return Err(format!("a call ran under the key of another: {attempt:?}"));
            }
        }
        Ok(())
    }

    /// A model that has read a receipt and asks again means a new payment.
    fn check_each_receipt_was_paid(&self) -> Result<(), String> {
        for asker in self.shop.askers() {
            for order in 0..2 {
                let heard = self.shop.receipts_heard(&asker, order);
                let is_same = |paid: &&Payment| paid.task_uuid == asker && paid.order == order;
                if heard > self.shop.bank().payments.iter().filter(is_same).count() {
                    return Err(format!("a receipt for order {order} of {asker} has no payment"));
                }
            }
        }
        Ok(())
    }

    fn check_no_denied_call_runs(&self) -> Result<(), String> {
        let bank = self.shop.bank();
        for (id, attempts_before) in &self.denials {
            let mut later = bank.attempts[*attempts_before..].iter();
            if let Some(attempt) = later.find(|attempt| attempt.idempotency_key == *id) {
                return Err(format!("a denied call ran: {attempt:?}"));
            }
        }
        Ok(())
    }

    fn check_nothing_starts_after_a_cancel(&self) -> Result<(), String> {
        let bank = self.shop.bank();
        for (key, cancel) in &self.cancels {
            let mut later = bank.attempts[cancel.attempts_before..].iter();
            let is_new = |attempt: &&Payment| !cancel.started.contains(&attempt.idempotency_key);
            if let Some(attempt) =
                later.find(|attempt| attempt.key.as_deref() == Some(key) && is_new(attempt))
            {
                return Err(format!("a handler started after a cancel: {attempt:?}"));
            }
        }
        Ok(())
    }

    fn check_listings(&self, listings: &Listings, busy: &[Option<&str>]) -> Result<(), String> {
        let bank = self.shop.bank();
        for payment in bank.payments.iter().filter(|payment| payment.is_journaled) {
            if !busy.contains(&payment.key.as_deref())
                && !self.is_accounted_for(payment, &bank, listings)
            {
                let is_erased = self.erased_tasks.contains(&payment.task_uuid);
                return Err(format!("paid, and listed nowhere (erased: {is_erased}): {payment:?}"));
            }
        }
        if let Some(read) = listings.unknown.iter().find(|unknown| unknown.call.name == "ReadOnly")
        {
            return Err(format!("a call that only reads is in doubt: {read:?}"));
        }
        let mut orders = HashSet::new();
        for call in listings.deferred.iter().filter(|call| call.data.is_some()) {
            if !orders.insert((&call.task_uuid, &call.call.arguments["order"])) {
                return Err(format!("one order has two approvals: {call:?}"));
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
        // A stored answer goes with an erasure or a prune.
        let is_gone =
            run.map_or(self.freed_tasks.contains(&payment.task_uuid), |run| run.is_erased);
        bank.confirmed.contains(id) && is_gone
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
        let calls = self.runs.iter().filter(|run| run.owner.is_some()).flat_map(|run| &run.calls);
        let of_runs = calls.filter(|call| call.state == CallState::Started);
        let approved = self.deferred.iter().filter(|call| call.state == DeferredState::Started);
        let approved = approved.map(|call| call.idempotency_key.clone());
        of_runs.map(|call| call.idempotency_key.clone()).chain(approved).collect()
    }
}
