//! The stand-in bank. It records each payment, and what was said of it.

use std::collections::HashSet;

#[derive(Default)]
pub(super) struct Bank {
    pub(super) payments: Vec<Payment>,
    /// The idempotency keys whose receipt a handler, a look-up or a person has given to the crate.
    pub(super) confirmed: HashSet<String>,
    /// The idempotency keys that were paid although a person had just found nothing under them.
    pub(super) overlooked: HashSet<String>,
    /// Each start of a handler, in order.
    pub(super) attempts: Vec<Payment>,
}

#[derive(Clone, Debug)]
pub(super) struct Payment {
    pub(super) key: Option<String>,
    /// The task, or the chat, that asked for it.
    pub(super) task_uuid: String,
    pub(super) is_journaled: bool,
    pub(super) order: usize,
    pub(super) memo: Option<String>,
    pub(super) tool: String,
    pub(super) idempotency_key: String,
    /// How many receipts for this order the task's model had been given by then.
    pub(super) receipts_heard: usize,
}

impl Bank {
    /// Only an idempotent tool sends its key in a way that lets the bank drop a repeat.
    pub(super) fn pay(&mut self, payment: Payment, drops_repeats: bool) {
        if !(drops_repeats && self.find(&payment.idempotency_key).is_some()) {
            self.payments.push(payment);
        }
    }

    pub(super) fn find(&self, idempotency_key: &str) -> Option<&Payment> {
        self.payments.iter().find(|payment| payment.idempotency_key == idempotency_key)
    }

    /// The receipt, if anything was paid under this key.
    pub(super) fn confirm(&mut self, idempotency_key: &str) -> Option<String> {
        let receipt = format!("receipt for {}", secret(&self.find(idempotency_key)?.task_uuid));
        self.confirmed.insert(idempotency_key.into());
        Some(receipt)
    }
}

/// Stands for a customer's data. It is in a task's arguments, results, errors and answer.
pub(super) fn secret(task_uuid: &str) -> String {
    format!("secret-{task_uuid}")
}
