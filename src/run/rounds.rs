//! Decides what to do after a poll, given what has been answered. No I/O and no clock.
//!
//! A read can be stale, a submit can be lost, and a model can repeat a round with the same ids. A
//! view of the task is *confirmed* once it has lasted for the [grace](Grace).
//!
//! # Invariants
//!
//! 1. Two rounds are the same if their calls have the same ids, names and arguments, in any order.
//! 2. A round that this run has not seen is answered at once. The exception is the first round of a
//!    resumed run, which must be confirmed, since the process before may have answered it.
//! 3. A round that was answered is answered again only if it is confirmed, and the task is known to
//!    have moved on in between. If all its calls only read, an accepted submit is enough for that.
//! 4. The task has moved on once it shows a working status after an accepted submit. After a submit
//!    of unknown outcome that status must be confirmed, since it may date from before the interrupt.
//! 5. Results are sent again only when their round is confirmed and the task has not moved on. They
//!    are sent at most [`MAX_SENDS`] times, and never again after a refusal.
//! 6. An interrupt without calls, and a 404 for a task that was never read, count once confirmed.
//! 7. After a submit, the run may detach only once the task has moved on, or the submit was
//!    accepted and its round is confirmed all the same.
//! 8. Rounds from a ledger count as answered, and their submits as of unknown outcome. If the last has
//!    calls without an output, it was never submitted, and is continued at once. If a person took
//!    such an output back, it may have been, so the round is continued only once it is confirmed.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::time::Instant;

use crate::context::{Grace, Streak};
use crate::error::{Error, ErrorKind, Result};
use crate::task::{Task, TaskStatus, ToolCall};
use crate::tool::LedgerRound;

/// The first send of a round's results, and three more.
const MAX_SENDS: u32 = 4;

/// What the driver does after a poll.
#[derive(Debug)]
pub(super) enum NextStep {
    Finish,
    Wait,
    /// Answer the calls as a new round.
    Answer(Fingerprint),
    /// Answer the rest of the latest round.
    Continue,
    /// Send results that the process before may not have sent.
    Send,
    /// Send the results again, for the reason that the error gives.
    Resend(Error),
    Fail(Error),
}

/// What a detach may do now (invariant 7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handover {
    Safe,
    /// The results were accepted, but no read has shown that yet.
    AfterARead,
    /// The results would be lost.
    Unsafe,
}

/// The sum of the hashes of a round's calls, so that finding a round takes one lookup and their order
/// does not count (invariant 1).
pub(super) type Fingerprint = u64;

/// What a poll showed.
#[derive(PartialEq)]
enum PollResult {
    NotFound,
    Working,
    NoCalls,
    Round(Fingerprint),
}

/// What a run remembers of the rounds that it has answered.
pub(super) struct Rounds {
    grace: Grace,
    streak: Streak<PollResult>,
    must_confirm_first: bool,
    /// The number that each round had when it was last answered.
    answered: HashMap<Fingerprint, u32>,
    count: u32,
    is_latest_unfinished: bool,
    latest: Submission,
}

/// What became of the latest round's results.
#[derive(Default)]
struct Submission {
    sends: u32,
    /// Why the last send failed.
    failure: Option<Error>,
    was_accepted: bool,
    task_moved_on: bool,
    is_confirmed_unmoved: bool,
}

impl Rounds {
    pub(super) fn new(grace: Grace, is_resumed: bool, stored: &[LedgerRound]) -> Self {
        let mut rounds = Self {
            grace,
            streak: Streak::new(),
            must_confirm_first: is_resumed,
            answered: HashMap::new(),
            count: 0,
            is_latest_unfinished: false,
            latest: Submission::default(),
        };
        for round in stored {
            rounds.record_round(rounds.fingerprint(round.calls()));
            rounds.is_latest_unfinished = !round.is_finished() && !round.was_reopened();
        }
        rounds
    }

    pub(super) fn after_poll(
        &mut self,
        task: &Task,
        now: Instant,
        only_reads: impl Fn(&ToolCall) -> bool,
    ) -> NextStep {
        if task.status.is_terminal() {
            return NextStep::Finish;
        }
        if task.status != TaskStatus::INTERRUPTED {
            // Invariant 4.
            let is_confirmed = self.streak.confirms(PollResult::Working, now, self.grace);
            self.latest.task_moved_on |= self.latest.was_accepted || is_confirmed;
            return NextStep::Wait;
        }
        if task.pending_tool_calls.is_empty() {
            // Invariant 6.
            let is_confirmed = self.streak.confirms(PollResult::NoCalls, now, self.grace);
            return if is_confirmed {
                NextStep::Fail(Error::new(ErrorKind::EmptyInterrupt {}))
            } else {
                NextStep::Wait
            };
        }
        let round = self.fingerprint(&task.pending_tool_calls);
        let number = self.answered.get(&round).copied();
        let is_confirmed = self.streak.confirms(PollResult::Round(round), now, self.grace);
        match number {
            // Invariant 2.
            None if !self.must_confirm_first => NextStep::Answer(round),
            // Invariant 8.
            Some(number) if number == self.count && self.is_latest_unfinished => NextStep::Continue,
            _ if !is_confirmed => NextStep::Wait,
            // Invariant 3.
            _ if self.latest.was_accepted && task.pending_tool_calls.iter().all(only_reads) => {
                NextStep::Answer(round)
            }
            // Invariants 3 and 5.
            Some(number) if number == self.count && !self.latest.task_moved_on => {
                self.latest.resend_or_fail()
            }
            _ => NextStep::Answer(round),
        }
    }

    /// Counts a 404 for a task that was never read, and says whether to believe it (invariant 6).
    pub(super) fn confirms_not_found(&mut self, now: Instant) -> bool {
        self.streak.confirms(PollResult::NotFound, now, self.grace)
    }

    pub(super) fn record_round(&mut self, round: Fingerprint) {
        self.count += 1;
        self.answered.insert(round, self.count);
        self.latest = Submission::default();
        self.must_confirm_first = false;
    }

    pub(super) fn record_send(&mut self, outcome: Result<()>) {
        self.is_latest_unfinished = false;
        self.latest.sends += 1;
        self.latest.was_accepted |= outcome.is_ok();
        self.latest.failure = outcome.err();
        self.streak = Streak::new();
    }

    pub(super) fn count(&self) -> u32 {
        self.count
    }

    /// Whether a run that took over has seen an interrupt that it does not yet believe.
    pub(super) fn is_confirming(&self, status: Option<&TaskStatus>) -> bool {
        (self.must_confirm_first || (self.count > 0 && self.latest.sends == 0))
            && status == Some(&TaskStatus::INTERRUPTED)
    }

    pub(super) fn are_results_delivered(&self) -> bool {
        self.latest.was_accepted || self.latest.task_moved_on
    }

    pub(super) fn handover(&self) -> Handover {
        match self.latest {
            Submission { sends: 0, .. }
            | Submission { task_moved_on: true, .. }
            | Submission { was_accepted: true, is_confirmed_unmoved: true, .. } => Handover::Safe,
            Submission { was_accepted: true, .. } => Handover::AfterARead,
            _ => Handover::Unsafe,
        }
    }

    fn fingerprint<'a>(&self, calls: impl IntoIterator<Item = &'a ToolCall>) -> Fingerprint {
        let hash = |call: &ToolCall| {
            self.answered.hasher().hash_one((&call.id, &call.name, &call.arguments))
        };
        calls.into_iter().map(hash).fold(0, u64::wrapping_add)
    }
}

impl Submission {
    fn resend_or_fail(&mut self) -> NextStep {
        if self.sends == 0 {
            return NextStep::Send;
        }
        self.is_confirmed_unmoved = self.was_accepted;
        let is_refused = self.failure.as_ref().is_some_and(|error| !error.is_transient());
        let ignored = || Error::new(ErrorKind::ResultsIgnored { sends: self.sends });
        let cause = self.failure.take().unwrap_or_else(ignored);
        if is_refused || self.sends >= MAX_SENDS {
            NextStep::Fail(cause)
        } else {
            NextStep::Resend(cause)
        }
    }
}

#[cfg(test)]
mod tests;
