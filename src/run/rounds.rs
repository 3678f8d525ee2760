//! What to do after a poll, given what has been answered. No I/O and no clock.

use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};
use crate::task::{Task, TaskStatus, ToolCall, ToolResult};

/// The first send of a round's results, and three more.
const MAX_SENDS: u32 = 4;

/// How long a read is suspected of being stale.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grace {
    pub(super) polls: u32,
    pub(super) time: Duration,
}

#[derive(Debug)]
pub(super) enum Next {
    Finish,
    Wait,
    Answer,
    /// The error says why.
    Resend(Error),
    Fail(Error),
}

pub(super) struct Rounds {
    grace: Grace,
    answered: Vec<Vec<ToolCall>>,
    latest: Submission,
    streak: Option<Streak>,
}

/// The latest round's results, and what became of them.
#[derive(Default)]
struct Submission {
    results: Vec<ToolResult>,
    sends: u32,
    /// Why the last send failed.
    failure: Option<Error>,
    was_accepted: bool,
    task_moved_on: bool,
}

/// What a poll showed, unless it was the end or a new round.
#[derive(Clone, Copy, PartialEq)]
enum Sight {
    Working,
    Missing,
    NoCalls,
    LatestRound,
    EarlierRound(usize),
}

/// Polls in a row that showed the same.
struct Streak {
    sight: Sight,
    since: Instant,
    polls: u32,
}

impl Rounds {
    pub(super) fn new(grace: Grace) -> Self {
        Self { grace, answered: Vec::new(), latest: Submission::default(), streak: None }
    }

    pub(super) fn after_poll(&mut self, task: &Task, now: Instant) -> Next {
        if task.status.is_terminal() {
            return Next::Finish;
        }
        let Some(sight) = self.recognize(task) else {
            return Next::Answer;
        };
        let is_fresh = self.outlasts_grace(sight, now);
        match sight {
            Sight::Working => {
                // After a lost submit, a stale read from before the interrupt must not pass for
                // progress: the interrupt would then look like a repeat, and run twice.
                self.latest.task_moved_on |= self.latest.was_accepted || is_fresh;
                Next::Wait
            }
            Sight::Missing => Next::Wait,
            _ if !is_fresh => Next::Wait,
            Sight::NoCalls => Next::Fail(Error::new(ErrorKind::EmptyInterrupt {})),
            Sight::LatestRound if !self.latest.task_moved_on => self.latest.resend_or_fail(),
            Sight::LatestRound | Sight::EarlierRound(_) => Next::Answer,
        }
    }

    pub(super) fn is_surely_missing(&mut self, now: Instant) -> bool {
        self.outlasts_grace(Sight::Missing, now)
    }

    pub(super) fn record_answer(&mut self, calls: Vec<ToolCall>, results: Vec<ToolResult>) {
        self.answered.push(calls);
        self.latest = Submission { results, ..Submission::default() };
    }

    pub(super) fn record_send(&mut self, outcome: Result<()>) {
        self.latest.sends += 1;
        self.latest.was_accepted |= outcome.is_ok();
        self.latest.failure = outcome.err();
        self.streak = None;
    }

    pub(super) fn count(&self) -> u32 {
        self.answered.len().try_into().unwrap_or(u32::MAX)
    }

    pub(super) fn latest_results(&self) -> &[ToolResult] {
        &self.latest.results
    }

    /// Whether no results would be lost if the run let go of the task now.
    pub(super) fn is_settled(&self) -> bool {
        self.answered.is_empty() || self.latest.was_accepted || self.latest.task_moved_on
    }

    fn recognize(&self, task: &Task) -> Option<Sight> {
        let calls = &task.pending_tool_calls;
        if task.status != TaskStatus::INTERRUPTED {
            return Some(Sight::Working);
        }
        if calls.is_empty() {
            return Some(Sight::NoCalls);
        }
        let index = self.answered.iter().rposition(|round| are_same_calls(round, calls))?;
        Some(if index + 1 == self.answered.len() {
            Sight::LatestRound
        } else {
            Sight::EarlierRound(index)
        })
    }

    fn outlasts_grace(&mut self, sight: Sight, now: Instant) -> bool {
        self.streak.take_if(|streak| streak.sight != sight);
        let streak = self.streak.get_or_insert(Streak { sight, since: now, polls: 0 });
        streak.polls = streak.polls.saturating_add(1);
        streak.polls > self.grace.polls && now.duration_since(streak.since) >= self.grace.time
    }
}

impl Submission {
    fn resend_or_fail(&mut self) -> Next {
        let is_refused = self.failure.as_ref().is_some_and(|error| !error.is_transient());
        let ignored = || Error::new(ErrorKind::ResultsIgnored { sends: self.sends });
        let cause = self.failure.take().unwrap_or_else(ignored);
        if is_refused || self.sends >= MAX_SENDS { Next::Fail(cause) } else { Next::Resend(cause) }
    }
}

/// In any order, since nothing says that two reads list them alike.
fn are_same_calls(left: &[ToolCall], right: &[ToolCall]) -> bool {
    let is_in = |calls: &[ToolCall], call: &ToolCall| {
        calls.iter().any(|other| {
            (&other.id, &other.name, &other.arguments) == (&call.id, &call.name, &call.arguments)
        })
    };
    left.len() == right.len()
        && left.iter().all(|call| is_in(right, call))
        && right.iter().all(|call| is_in(left, call))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The steps after polls `gap` apart, the first of which is answered.
    fn steps_on_one_interrupt(gap: Duration, polls: u32) -> Vec<Next> {
        let calls = json!([{ "id": "a", "name": "work" }]);
        let task = json!({ "uuid": "t", "status": "interrupted", "pending_tool_calls": calls });
        let task: Task = serde_json::from_value(task).unwrap();
        let mut rounds = Rounds::new(Grace { polls: 3, time: Duration::from_secs(2) });
        rounds.record_answer(task.pending_tool_calls.clone(), Vec::new());
        rounds.record_send(Ok(()));
        let start = Instant::now();
        (0..polls).map(|poll| rounds.after_poll(&task, start + gap * poll)).collect()
    }

    #[test]
    fn the_grace_needs_both_its_polls_and_its_time() {
        for (gap, waits) in [(Duration::from_secs(60), 3), (Duration::from_millis(100), 20)] {
            let mut steps = steps_on_one_interrupt(gap, waits + 1);
            assert!(matches!(steps.pop(), Some(Next::Resend(_))));
            assert!(steps.iter().all(|step| matches!(step, Next::Wait)), "{steps:?}");
        }
    }
}
