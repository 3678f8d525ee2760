//! The *ledger* lists a run's rounds, and how far each call has come. It is plain data.

use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::task::{ToolCall, ToolOutput, ToolResult};

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// Oldest first.
    pub(crate) rounds: Vec<LedgerRound>,
}

#[derive(Debug)]
pub(crate) struct LedgerRound {
    /// Counted from 1.
    pub(crate) number: u32,
    /// As they came over the wire.
    pub(crate) calls: Arc<[ToolCall]>,
    /// One for each call.
    pub(crate) records: Vec<CallRecord>,
    /// Whether a person has taken back a call's output, which may have been submitted before that.
    pub(crate) was_reopened: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct CallRecord {
    pub(crate) state: CallState,
    pub(crate) standing: Standing,
    /// The name of the tool that the call means, if the model spelled it differently.
    pub(crate) tool: Option<String>,
    pub(crate) repeat: Option<Repeat>,
}

/// How far a call has come.
///
/// Needs the feature `sqlite` or `postgres`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallState {
    /// Its handler has not started.
    Waiting,
    /// Its handler has started, and has given no output. It may have had its effect.
    Started,
    /// It has this output.
    Finished(ToolOutput),
}

/// What is still open about a call that has an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Closed,
    /// The output is a tool error, and yet the call may have had its effect.
    InDoubt,
    /// A person has replaced such an output with the real one, which the model may not have read.
    Resolved,
    /// The call was stored for approval.
    Deferred,
}

/// A call's round, and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallPosition {
    pub(crate) round: u32,
    pub(crate) index: usize,
}

/// Makes a call the same call as earlier ones, which the model has repeated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Repeat {
    /// The call whose idempotency key they all have.
    pub(crate) first: CallPosition,
    /// The call that was in doubt before this one took its place.
    pub(crate) previous: CallPosition,
}

/// What has come before an attempt at a call.
pub(crate) enum History {
    New,
    /// An earlier owner started it, and left no output.
    CutShort,
    RepeatsInDoubt,
    /// It repeats a call that has this output, which the model is to get again.
    RepeatsAnswered(ToolOutput),
    /// Another call of its round repeats the same call, and has not ended.
    RepeatsUnderWay,
}

#[derive(Clone, Copy)]
pub(crate) enum CallChange<'a> {
    /// Its handler is about to start.
    Started,
    /// It was marked as started, but surely had no effect: the run stopped before its handler, or its
    /// tool's `reconcile` says so.
    DidNotHappen,
    Finished(&'a CallResult),
}

/// A call's output, with what a later owner of the run must know about it.
pub(crate) struct CallResult {
    pub(crate) output: ToolOutput,
    pub(crate) is_in_doubt: bool,
    pub(crate) deferral: Option<Box<Deferral>>,
}

/// A call that a guard has put off for approval, with what its handler will need to know.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deferral {
    /// With its arguments mended, as the guard saw it.
    pub(crate) call: ToolCall,
    pub(crate) message: String,
    /// What the guard stored with it, for the application.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<serde_json::Value>,
    pub(crate) round: u32,
    pub(crate) task_uuid: String,
    pub(crate) idempotency_key: String,
    /// Whether `on_missing_tool` was going to answer it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_for_fallback: bool,
}

/// Whether a round's calls outlive their run. Only a stored call can wait for a person, to be approved or
/// to be settled.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum RoundKind {
    #[default]
    Unstored,
    Stored,
    /// One stored call, which a person has approved.
    Approval,
}

/// `ledger_id` is the record's id or, without a journal, the run's.
pub(crate) fn idempotency_key(ledger_id: impl Display, call: CallPosition) -> String {
    format!("{ledger_id}-{}-{}", call.round, call.index)
}

impl Ledger {
    /// The record of the call at `index` of the latest round.
    pub(crate) fn record_mut(&mut self, index: usize) -> Option<&mut CallRecord> {
        self.rounds.last_mut()?.records.get_mut(index)
    }

    /// Finds what the waiting call at `index` of the latest round repeats. `is_same` says whether another
    /// call has the same tool and arguments.
    ///
    /// A repeat takes the place of the call that was open, so at most one of them is in doubt.
    pub(crate) fn link_repeat(
        &mut self,
        index: usize,
        is_same: impl Fn(&ToolCall) -> bool,
    ) -> History {
        let latest = self.rounds.last().map_or(0, |round| round.number);
        let mut twins = Vec::new();
        for LedgerRound { number, calls, records, .. } in &mut self.rounds {
            for (other, (call, record)) in calls.iter().zip(records).enumerate() {
                // The model has not read the output of a repeat in this very round.
                let is_open = record.standing != Standing::Closed
                    || (*number == latest && record.repeat.is_some());
                if is_open && is_same(call) {
                    twins.push((CallPosition { round: *number, index: other }, record));
                }
            }
        }
        let twin =
            twins.into_iter().rev().min_by_key(|(_, twin)| twin.standing != Standing::InDoubt);
        let Some((previous, twin)) = twin else { return History::New };
        let history = match &twin.state {
            _ if twin.standing == Standing::InDoubt => History::RepeatsInDoubt,
            CallState::Finished(output) => History::RepeatsAnswered(output.clone()),
            CallState::Waiting | CallState::Started => History::RepeatsUnderWay,
        };
        if matches!(twin.standing, Standing::InDoubt | Standing::Resolved) {
            twin.standing = Standing::Closed;
            let first = twin.repeat.map_or(previous, |repeat| repeat.first);
            if let Some(record) = self.record_mut(index) {
                record.repeat = Some(Repeat { first, previous });
                if matches!(history, History::RepeatsInDoubt) {
                    record.state = CallState::Started;
                }
            }
        }
        history
    }
}

impl LedgerRound {
    pub(crate) fn new(number: u32, calls: Vec<ToolCall>, records: Vec<CallRecord>) -> Self {
        Self { number, calls: calls.into(), records, was_reopened: false }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.records.iter().all(|record| matches!(record.state, CallState::Finished(_)))
    }

    /// The results of the calls that have finished, in the calls' order.
    pub(crate) fn results(&self) -> Vec<ToolResult> {
        let result = |(call, record): (&ToolCall, &CallRecord)| match &record.state {
            CallState::Finished(output) => Some(ToolResult::new(&call.id, output.clone())),
            CallState::Waiting | CallState::Started => None,
        };
        self.calls.iter().zip(&self.records).filter_map(result).collect()
    }
}

impl CallRecord {
    pub(crate) fn new(state: CallState) -> Self {
        Self { state, standing: Standing::Closed, tool: None, repeat: None }
    }

    pub(crate) fn apply(&mut self, change: CallChange<'_>) {
        match change {
            CallChange::Started => self.state = CallState::Started,
            CallChange::DidNotHappen => self.state = CallState::Waiting,
            CallChange::Finished(result) => {
                self.state = CallState::Finished(result.output.clone());
                if result.is_in_doubt {
                    self.standing = Standing::InDoubt;
                } else if result.deferral.is_some() {
                    self.standing = Standing::Deferred;
                }
            }
        }
    }
}
