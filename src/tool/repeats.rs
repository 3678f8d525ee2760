//! The one rule against repeated side effects, for runs, approvals and the chat loop. No I/O.
//!
//! 1. A call is *in doubt* once its handler has started and has not answered, or has said that it does not know.
//! 2. The model's repeat of it is the same call. It takes the earlier one's place, with its doubt and
//!    its idempotency key, and runs only if that is harmless. A repeat that would give the handler other
//!    unlisted properties is refused, and takes nothing over.
//! 3. The repeat of a deferred call stays deferred. Two equal new calls in one round both run.
//! 4. A tool error speaks only for its own try. Doubt from an earlier try ends with content from the
//!    handler, with `reconcile`, or with a person.
//! 5. A tool that only reads is never in doubt.

use super::ledger::{CallRecord, Ledger, RepeatLink, Stage};
use crate::task::{ToolOutcome, ToolOutput};

/// What a tool has declared about running one of its calls again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RepeatPolicy {
    Never,
    Idempotent,
    Reconcile,
    ReadOnly,
}

/// What has come before a try at a call.
pub(super) enum History {
    New,
    /// An earlier process started it, and left no output.
    CutShort,
    RepeatsInDoubt,
    /// It repeats a call that has this output, which the model is to get again.
    RepeatsAnswered(ToolOutput),
    /// Another call of its round repeats the same call, and has not ended.
    RepeatsUnderWay,
    /// It repeats a call in doubt, but with other unlisted properties.
    RepeatsWithOthers,
}

/// What is done with a call.
pub(super) enum Action {
    /// Its guards are asked, and then its handler runs.
    Run,
    /// Its tool's `reconcile` is asked first.
    Reconcile,
    /// Nothing runs, and the model gets this output.
    Answer(ToolOutput),
    /// Nothing runs, and the model is told not to repeat the call.
    Refuse,
    /// Nothing runs, and the call is the fault `OutcomeUnknown`.
    ReportUnknown,
}

impl Ledger {
    /// Finds what has come before `record`, which is of the latest round and has no output. If it is a
    /// repeat, it takes the earlier call's place, so that at most one of them is open.
    pub(super) fn link_repeat(
        &mut self,
        record: &mut CallRecord,
        is_same_tool: impl Fn(&str) -> bool,
    ) -> History {
        if record.stage == Stage::Started {
            return History::CutShort;
        }
        if record.repeat.is_some() {
            // An earlier process has linked it, and has found that it did not happen.
            return History::New;
        }
        let Some(form) = &record.form else { return History::New };
        let is_repeatable = |other: &&CallRecord| {
            if other.position.round < record.position.round {
                return other.is_open();
            }
            // The model has read no output of this round, so an equal new call here is meant as a second one.
            other.repeat.is_some() || matches!(other.stage, Stage::Deferred(_))
        };
        let may_follow =
            |other: &CallRecord| other.form.as_ref().is_some_and(|of| form.may_follow(of));
        let candidates = self.calls_like(form).filter(is_repeatable);
        let best = candidates
            .filter(|other| is_same_tool(&other.tool))
            .max_by_key(|other| (matches!(other.stage, Stage::InDoubt(_)), may_follow(other)))
            .map(|other| other.position);
        let Some(earlier) = best.and_then(|position| self.record_mut(position)) else {
            return History::New;
        };
        let link = RepeatLink { first: earlier.first_try(), previous: earlier.position };
        match earlier.stage.clone() {
            Stage::Waiting | Stage::Started => History::RepeatsUnderWay,
            Stage::InDoubt(_) if !may_follow(earlier) => History::RepeatsWithOthers,
            Stage::InDoubt(output) => {
                earlier.stage = Stage::Answered(output);
                record.repeat = Some(link);
                record.stage = Stage::Started;
                History::RepeatsInDoubt
            }
            Stage::Answered(output) | Stage::Deferred(output) => {
                record.repeat = earlier.is_unread.then_some(link);
                earlier.is_unread = false;
                History::RepeatsAnswered(output)
            }
        }
    }
}

impl RepeatPolicy {
    pub(super) fn action(self, history: &History) -> Action {
        use History::{
            CutShort, New, RepeatsAnswered, RepeatsInDoubt, RepeatsUnderWay, RepeatsWithOthers,
        };
        match (history, self) {
            (RepeatsAnswered(output), _) => Action::Answer(output.clone()),
            (New, _) | (_, Self::ReadOnly) | (CutShort | RepeatsInDoubt, Self::Idempotent) => {
                Action::Run
            }
            (CutShort | RepeatsInDoubt, Self::Reconcile) => Action::Reconcile,
            (CutShort, Self::Never) => Action::ReportUnknown,
            (RepeatsInDoubt, Self::Never) | (RepeatsUnderWay | RepeatsWithOthers, _) => {
                Action::Refuse
            }
        }
    }

    /// Whether a call is in doubt after a try that ended with `outcome`.
    pub(super) fn leaves_doubt(self, outcome: ToolOutcome, effects: PossibleEffects) -> bool {
        let has_possible_effect = effects.of_earlier_try || effects.of_this_try;
        self != Self::ReadOnly && outcome != ToolOutcome::Content && has_possible_effect
    }
}

/// Which tries at a call have reached its handler, with nothing to show that they had no effect.
#[derive(Clone, Copy, Default)]
pub(super) struct PossibleEffects {
    pub(super) of_earlier_try: bool,
    pub(super) of_this_try: bool,
}
