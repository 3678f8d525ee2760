//! The *ledger* has the calls of the latest round, and those of earlier rounds that are still open.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{Display, Write};
use std::mem;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema::CallForms;
use crate::task::{ToolCall, ToolOutput, ToolResult};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) latest: LedgerRound,
    /// The open calls of earlier rounds, without their arguments.
    earlier: BTreeMap<CallPosition, CallRecord>,
    /// The calls that a call of the latest round can repeat, by their forms.
    by_form: HashMap<FormKey, BTreeSet<Rank>>,
}

type FormKey = (Likeness, Arc<str>);

/// Orders the calls that have one form. A repeat goes to the last: a call in doubt before any other, and a later
/// call before an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_in_doubt: bool,
    position: CallPosition,
}

/// Which of their [`CallForms`] two calls have in common: the normal one, or the loose one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Likeness {
    Same,
    Alike,
}

#[derive(Debug, Default)]
pub(crate) struct LedgerRound {
    /// Counted from 1.
    pub(crate) number: u32,
    pub(crate) records: Vec<CallRecord>,
}

#[derive(Clone, Debug)]
pub(crate) struct CallRecord {
    pub(crate) position: CallPosition,
    /// As the model wrote it.
    pub(crate) call: Arc<ToolCall>,
    /// The name of the tool that the model meant.
    pub(crate) tool: Arc<str>,
    pub(crate) stage: Stage,
    pub(crate) repeat: Option<RepeatLink>,
    /// Whether a person has replaced its output, and the model has not read the new one.
    pub(crate) is_unread: bool,
    /// Whether it had started, and a person has found that it did not happen.
    pub(crate) was_reopened: bool,
    /// Worked out once the call is compared with others, or is left open.
    pub(crate) forms: Option<CallForms>,
    /// Whether a handler with effects is running it.
    pub(crate) is_running: bool,
}

/// How far a call has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Waiting,
    /// It may have had its effect, and has no output.
    Started,
    Answered(ToolOutput),
    /// It may have had its effect, and its output is a tool error that says so.
    InDoubt(ToolOutput),
    /// It was stored for approval.
    Deferred(ToolOutput),
}

/// A call's round, and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CallPosition {
    pub(crate) round: u32,
    pub(crate) index: usize,
}

/// Ties the model's repeat of a call to the earlier tries.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RepeatLink {
    /// The call whose idempotency key they all have.
    pub(crate) first: CallPosition,
    /// The call that was open before this one took its place.
    pub(crate) previous: CallPosition,
}

impl Ledger {
    /// Makes `round` the latest, and forgets the calls that are closed.
    pub(crate) fn push(&mut self, round: LedgerRound) {
        self.earlier.retain(|_, record| record.is_open());
        let records = mem::replace(&mut self.latest, round).records;
        for record in records.into_iter().filter(CallRecord::is_open) {
            let call = Arc::new(record.call.mended(&record.call.name, Value::Null));
            self.earlier.insert(record.position, CallRecord { call, ..record });
        }
        self.by_form.clear();
        for record in self.earlier.values().chain(&self.latest.records) {
            for key in record.form_keys(self.latest.number) {
                self.by_form.entry(key).or_default().insert(record.rank());
            }
        }
    }

    /// Replaces the record that has the same position.
    pub(super) fn update(&mut self, record: &CallRecord) {
        let at = record.position;
        let entry = self.earlier.get_mut(&at).or(self.latest.records.get_mut(at.index));
        let Some(old) = entry.map(|entry| mem::replace(entry, record.clone())) else { return };
        for key in old.form_keys(self.latest.number) {
            if let Entry::Occupied(mut calls) = self.by_form.entry(key) {
                calls.get_mut().remove(&old.rank());
                if calls.get().is_empty() {
                    calls.remove();
                }
            }
        }
        for key in record.form_keys(self.latest.number) {
            self.by_form.entry(key).or_default().insert(record.rank());
        }
    }

    /// Whether any call could be repeated. If not, a new call needs no forms.
    pub(super) fn has_repeatable_calls(&self) -> bool {
        !self.by_form.is_empty()
    }

    /// The call that a call of the latest round with these `forms` is the same as, or is alike to.
    pub(super) fn find(&self, likeness: Likeness, forms: &CallForms) -> Option<&CallRecord> {
        let at = self.by_form.get(&likeness.key(forms))?.last()?.position;
        self.earlier.get(&at).or(self.latest.records.get(at.index))
    }

    /// The calls whose handlers were dropped before they returned.
    pub(crate) fn unfinished_calls(&self) -> Vec<ToolCall> {
        let running = self.latest.records.iter().filter(|record| record.is_running);
        running.map(|record| ToolCall::clone(&record.call)).collect()
    }
}

impl Likeness {
    fn key(self, forms: &CallForms) -> FormKey {
        let form = match self {
            Self::Same => &forms.normal,
            Self::Alike => &forms.loose,
        };
        (self, Arc::clone(form))
    }
}

impl LedgerRound {
    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.records.iter().map(|record| &*record.call)
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.records.iter().all(|record| record.stage.output().is_some())
    }

    /// Whether a person has taken back a call's output, which may have been submitted before that.
    pub(crate) fn was_reopened(&self) -> bool {
        self.records.iter().any(|record| record.was_reopened)
    }

    /// The results of the calls that have finished, in the calls' order.
    pub(crate) fn results(&self) -> Vec<ToolResult> {
        let result = |record: &CallRecord| {
            Some(ToolResult::new(&record.call.id, record.stage.output()?.clone()))
        };
        self.records.iter().filter_map(result).collect()
    }
}

impl CallRecord {
    pub(crate) fn new(position: CallPosition, tool: Arc<str>, call: ToolCall) -> Self {
        Self {
            position,
            call: Arc::new(call),
            tool,
            stage: Stage::Waiting,
            repeat: None,
            is_unread: false,
            was_reopened: false,
            forms: None,
            is_running: false,
        }
    }

    /// The position that its idempotency key is made from.
    pub(crate) fn first_try(&self) -> CallPosition {
        self.repeat.map_or(self.position, |repeat| repeat.first)
    }

    /// Whether an equal call in a later round is a repeat of this one.
    pub(super) fn is_open(&self) -> bool {
        self.is_unread || matches!(self.stage, Stage::InDoubt(_) | Stage::Deferred(_))
    }

    /// The keys under which the calls of `round` find this one.
    fn form_keys(&self, round: u32) -> impl Iterator<Item = FormKey> {
        let likenesses: &[Likeness] = match self.stage {
            _ if self.position.round < round && !self.is_open() => &[],
            _ if self.position.round < round || self.repeat.is_some() => {
                &[Likeness::Same, Likeness::Alike]
            }
            // The model has read no output of its own round, so it means a second call there as a second one.
            // Only the very same deferred call is not stored twice.
            Stage::Deferred(_) => &[Likeness::Same],
            _ => &[],
        };
        self.forms.iter().flat_map(|forms| likenesses.iter().map(|likeness| likeness.key(forms)))
    }

    fn rank(&self) -> Rank {
        Rank { is_in_doubt: matches!(self.stage, Stage::InDoubt(_)), position: self.position }
    }
}

impl Stage {
    pub(crate) fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Started | Self::InDoubt(_))
    }

    pub(crate) fn output(&self) -> Option<&ToolOutput> {
        match self {
            Self::Waiting | Self::Started => None,
            Self::Answered(output) | Self::InDoubt(output) | Self::Deferred(output) => Some(output),
        }
    }
}

impl CallPosition {
    pub(crate) fn idempotency_key(self, run_id: impl Display) -> String {
        // With room for all of it, where `format!` would grow the string twice.
        let mut key = String::with_capacity(48);
        let _ = write!(key, "{run_id}-{}-{}", self.round, self.index);
        key
    }
}
