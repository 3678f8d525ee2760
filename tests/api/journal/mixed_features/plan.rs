//! Draws a sequence from a seed.

use std::fmt;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub(super) const KEYS: [&str; 3] = ["a/1", "a/2", "b/1"];

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) slots: usize,
    /// One for each of [`KEYS`].
    pub(super) requests: [Request; 3],
    pub(super) steps: Vec<Step>,
}

/// What is asked under one key.
#[derive(Clone, Debug)]
pub(super) struct Request {
    /// Whether it goes through `run_typed`. The model's first answer never fits.
    pub(super) is_typed: bool,
    /// The tool that pays each of its two orders.
    pub(super) tools: [ToolKind; 2],
    /// The orders that the model wants paid in each round, whatever it was told before.
    pub(super) rounds: Vec<&'static [usize]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ToolKind {
    Plain,
    Idempotent,
    Reconciling,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) client: usize,
    pub(super) key: &'static str,
    pub(super) action: Action,
    /// Whether the next step waits until all jobs have ended or are stuck.
    pub(super) waits: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    /// The first delivery of the key's job, or a later one.
    Run(Job),
    Approve(Job),
    /// Stops the key's jobs.
    Stop(Stop),
    Cancel,
    CancelPrefix,
    Deny,
    /// A person asks the bank about each unknown call.
    Resolve,
    /// Of the key's prefix.
    Erase,
    Forget,
    Prune,
}

/// The options of one run or approval, and what its tools do.
#[derive(Clone, Debug, Default)]
pub(super) struct Job {
    /// For its guard's first calls. The later ones are allowed.
    pub(super) verdicts: Vec<Guarding>,
    /// For its first handlers. The later ones answer.
    pub(super) endings: Vec<Ending>,
    pub(super) has_tool_timeout: bool,
    pub(super) reports_faults: bool,
    pub(super) calls_at_once: usize,
    pub(super) is_look_up_broken: bool,
    pub(super) stop: Option<(Stop, Moment)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Guarding {
    Allow,
    Refuse,
    Defer,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    Answer,
    AnswerLate,
    /// A tool error, with nothing paid.
    Decline,
    PayThenFail,
    PayThenPanic,
    PayThenHang,
    FailUnpaid,
    HangUnpaid,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Drop,
    Detach,
    Token,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Moment {
    Queued,
    Created,
    InHandler,
    ToolFinished,
    ResultsSent,
    TaskEnded,
}

impl Plan {
    pub(super) fn draw(seed: u64) -> Self {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let first = Step { action: Action::Run(Job::draw(rng)), ..Step::draw(rng) };
        Self {
            slots: rng.random_range(1..=2),
            requests: [(); 3].map(|()| Request::draw(rng)),
            steps: [vec![first], several(rng, 5, 11, Step::draw)].concat(),
        }
    }

    pub(super) fn request(&self, key: &str) -> &Request {
        &self.requests[KEYS.iter().position(|known| *known == key).unwrap()]
    }
}

impl Request {
    fn draw(rng: &mut SmallRng) -> Self {
        use ToolKind::{Idempotent, Plain, Reconciling};
        Self {
            is_typed: rng.random_bool(0.3),
            tools: [(); 2].map(|()| one_of(rng, &[Plain, Idempotent, Reconciling])),
            rounds: several(rng, 1, 3, |rng| one_of(rng, &[&[0][..], &[0], &[0, 1], &[1, 0]])),
        }
    }
}

impl Step {
    fn draw(rng: &mut SmallRng) -> Self {
        let action = match rng.random_range(0..100) {
            0..38 => Action::Run(Job::draw(rng)),
            38..52 => Action::Approve(Job::draw(rng)),
            52..60 => Action::Stop(Stop::draw(rng)),
            60..68 => Action::Cancel,
            68..72 => Action::CancelPrefix,
            72..75 => Action::Deny,
            75..84 => Action::Resolve,
            84..93 => Action::Erase,
            93..98 => Action::Forget,
            _ => Action::Prune,
        };
        // Features meet only where they have the same key, so one key gets most of the steps.
        let key = KEYS[one_of(rng, &[0, 0, 0, 0, 1, 2])];
        Self { client: rng.random_range(0..2), key, action, waits: rng.random_bool(0.7) }
    }
}

impl Job {
    fn draw(rng: &mut SmallRng) -> Self {
        use Ending::*;
        use Guarding::*;
        use Moment::*;
        let endings = [
            Answer,
            AnswerLate,
            Decline,
            PayThenFail,
            PayThenPanic,
            PayThenHang,
            PayThenHang,
            FailUnpaid,
            HangUnpaid,
        ];
        let moments = [Queued, Created, InHandler, InHandler, ToolFinished, ResultsSent, TaskEnded];
        Self {
            verdicts: several(rng, 0, 2, |rng| one_of(rng, &[Allow, Refuse, Defer, Defer, Fail])),
            endings: several(rng, 0, 3, |rng| one_of(rng, &endings)),
            has_tool_timeout: rng.random(),
            reports_faults: rng.random_bool(0.7),
            calls_at_once: rng.random_range(1..=2),
            is_look_up_broken: rng.random_bool(0.15),
            stop: rng.random_bool(0.6).then(|| (Stop::draw(rng), one_of(rng, &moments))),
        }
    }
}

impl Stop {
    fn draw(rng: &mut SmallRng) -> Self {
        one_of(rng, &[Self::Drop, Self::Drop, Self::Drop, Self::Detach, Self::Detach, Self::Token])
    }
}

fn one_of<T: Copy>(rng: &mut SmallRng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

fn several<T>(
    rng: &mut SmallRng,
    least: usize,
    most: usize,
    draw: impl Fn(&mut SmallRng) -> T,
) -> Vec<T> {
    (0..rng.random_range(least..=most)).map(|_| draw(rng)).collect()
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "slots: {}", self.slots)?;
        for key in KEYS.iter().filter(|key| self.steps.iter().any(|step| step.key == **key)) {
            writeln!(f, "{key}: {:?}", self.request(key))?;
        }
        self.steps.iter().try_for_each(|step| writeln!(f, "{step:?}"))
    }
}
