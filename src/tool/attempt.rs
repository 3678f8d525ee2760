//! Decides what a new attempt at a call may do. No I/O.
//!
//! A call that has started is *in doubt* until it is settled: by its handler's own answer, by its tool's
//! `reconcile`, or by a person. While it is in doubt, its handler runs again only if that is harmless.

use crate::lease::History;
use crate::task::ToolOutput;

/// What a tool can do about a call in doubt.
#[derive(Clone, Copy)]
pub(super) enum Recourse {
    None,
    /// It is idempotent.
    RunAgain,
    /// It has a `reconcile`.
    LookUp,
}

/// What is done with a call.
pub(super) enum Attempt {
    /// Its guards are asked, and then its handler runs.
    Run,
    /// Its tool's `reconcile` is asked first.
    LookUp,
    /// Nothing runs, and the model gets this output.
    Answer(ToolOutput),
    /// Nothing runs, and the model is told not to repeat the call.
    Refuse,
    /// Nothing runs, and the call is the fault `OutcomeUnknown`.
    ReportUnknown,
}

pub(super) fn next_attempt(history: &History, recourse: Recourse) -> Attempt {
    use History::{CutShort, New, RepeatsAnswered, RepeatsInDoubt, RepeatsUnderWay};
    match (history, recourse) {
        (New, _) | (CutShort | RepeatsInDoubt, Recourse::RunAgain) => Attempt::Run,
        (CutShort | RepeatsInDoubt, Recourse::LookUp) => Attempt::LookUp,
        (CutShort, Recourse::None) => Attempt::ReportUnknown,
        (RepeatsInDoubt, Recourse::None) | (RepeatsUnderWay, _) => Attempt::Refuse,
        (RepeatsAnswered(output), _) => Attempt::Answer(output.clone()),
    }
}
