//! Decides whether a call may run, given the calls before it. It serves runs, approvals and the chat loop. No I/O.
//!
//! 1. A call is *in doubt* once its handler has started and has not answered, or has said that it does not know.
//! 2. If the model makes the *same* call again, that repeat takes the earlier one's place, with its doubt and its
//!    idempotency key. It runs only if that is harmless.
//! 3. A call that is only *alike* is refused, and takes nothing over.
//! 4. The repeat of a deferred call stays deferred. Two equal new calls in one round both run.
//! 5. A tool error says nothing about an earlier try. If a refund timed out and its repeat answers "the bank is
//!    busy", the first try may still have paid. Only content from the handler, `reconcile` or a person ends a doubt.
//! 6. A tool that only reads is never in doubt.
//!
//! Other files supply the facts. `schema/walk/call_forms.rs` says which calls are the same or alike, and
//! `ledger.rs` which earlier calls count. `attempt.rs` tracks what each try may have done. In the chat loop,
//! `chat/results.rs` ends a doubt at the user's next message.

use super::ledger::{CallRecord, Ledger, Likeness, RepeatLink, Stage};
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
    /// It is only alike to a call, which has come this far.
    Alike(Stage),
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
    /// Nothing runs, and the model is told how the call stands that this one is alike to.
    RefuseAlike(Stage),
    /// Nothing runs, and the call is the fault `OutcomeUnknown`.
    ReportUnknown,
}

/// Finds what has come before `record`, which is of the latest round and has no output. If it is a
/// repeat, it takes the earlier call's place, so that at most one of them is open.
pub(super) fn link_repeat(ledger: &mut Ledger, record: &mut CallRecord) -> History {
    if record.stage == Stage::Started {
        return History::CutShort;
    }
    if record.repeat.is_some() {
        // An earlier process has linked it, and has found that it did not happen.
        return History::New;
    }
    let Some(forms) = &record.forms else { return History::New };
    let Some(earlier) = ledger.find(Likeness::Same, forms).cloned() else {
        let alike = ledger.find(Likeness::Alike, forms);
        return alike.map_or(History::New, |earlier| History::Alike(earlier.stage.clone()));
    };
    let link = RepeatLink { first: earlier.first_try(), previous: earlier.position };
    let history = match earlier.stage.clone() {
        Stage::Waiting | Stage::Started => return History::RepeatsUnderWay,
        Stage::InDoubt(output) => {
            record.repeat = Some(link);
            record.stage = Stage::Started;
            ledger.update(&CallRecord { stage: Stage::Answered(output), ..earlier });
            History::RepeatsInDoubt
        }
        Stage::Answered(output) | Stage::Deferred(output) => {
            record.repeat = earlier.is_unread.then_some(link);
            ledger.update(&CallRecord { is_unread: false, ..earlier });
            History::RepeatsAnswered(output)
        }
    };
    ledger.update(record);
    history
}

impl RepeatPolicy {
    pub(super) fn action(self, history: &History) -> Action {
        use History::{Alike, CutShort, New, RepeatsAnswered, RepeatsInDoubt, RepeatsUnderWay};
        match (history, self) {
            (RepeatsAnswered(output), _) => Action::Answer(output.clone()),
            (Alike(earlier), _) => Action::RefuseAlike(earlier.clone()),
            (New, _) | (_, Self::ReadOnly) | (CutShort | RepeatsInDoubt, Self::Idempotent) => {
                Action::Run
            }
            (CutShort | RepeatsInDoubt, Self::Reconcile) => Action::Reconcile,
            (CutShort, Self::Never) => Action::ReportUnknown,
            (RepeatsInDoubt, Self::Never) | (RepeatsUnderWay, _) => Action::Refuse,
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
