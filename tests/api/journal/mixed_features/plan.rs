//! Draws a sequence from a seed.

use std::fmt;

use aist_client::testing::{Fault, Route};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub(super) const KEYS: [&str; 3] = ["a/1", "a/2", "b/1"];

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) slots: usize,
    /// Whether the tools have `repeats_match_on(["order"])`. Only then does the model reword a call.
    pub(super) matches_on_order: bool,
    /// One for each of [`KEYS`].
    pub(super) requests: [Request; 3],
    pub(super) steps: Vec<Step>,
    /// How the last job runs. Nothing goes wrong in it, so it must pay all that the model asks for.
    pub(super) last_job: Keyless,
}

/// What is asked under one key.
#[derive(Clone, Debug)]
pub(super) struct Request {
    /// Whether it goes through `run_typed`. The model's first answer never fits.
    pub(super) is_typed: bool,
    /// The tool that pays each of its two orders.
    pub(super) tools: [ToolKind; 2],
    /// The orders that the model wants paid in each round, whatever it was told before.
    pub(super) rounds: Vec<(&'static [usize], Spelling)>,
}

/// How the model writes the calls of one round. All of these ask for the same payment.
#[derive(Clone, Copy, Debug)]
pub(super) enum Spelling {
    Plain,
    /// The order is a string, and the tool's name has a namespace.
    Sloppy,
    FloatAmount,
    NullMemo,
    /// Its handler would get another value, so it is only alike to the others.
    BlankMemo,
    /// Each round has another memo.
    Reworded,
    /// A property's name is in capitals, and a default is written out.
    Respelled,
    /// With a property that the tool's type does not have, so it never runs.
    Commented,
}

/// The ways to run tools that have no key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Keyless {
    WithJournal,
    WithoutJournal,
    /// If the loop fails, its conversation is sent once more.
    Chat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ToolKind {
    Plain,
    Idempotent,
    Reconciling,
    /// Looks at its order, and pays nothing.
    ReadOnly,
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
    /// Asks the same as the key's job, with no key.
    RunKeyless(Keyless, Job),
    /// Approves the key's oldest deferred call that is open, or else one that was decided.
    Approve(Job),
    /// The service fails the next requests of a route.
    Disturb(Route, Vec<Fault>),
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
    /// Allows the call after several polls' time.
    AllowLate,
    Hang,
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
    PayThenDoubt,
    DoubtUnpaid,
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
        let mut job = Job::draw(rng);
        let mut later = several(rng, 5, 11, Step::draw);
        // A second approval of one call is too rare to be left to chance.
        if rng.random_bool(0.3) {
            job = Job { verdicts: vec![Guarding::Defer], ..Job::default() };
            for _ in 0..2 {
                let action = Action::Approve(Job::draw(rng));
                let approval = Step { action, key: KEYS[0], ..Step::draw(rng) };
                later.insert(rng.random_range(0..3), approval);
            }
        }
        let first = Step { action: Action::Run(job), key: KEYS[0], ..Step::draw(rng) };
        let matches_on_order = rng.random();
        Self {
            slots: rng.random_range(1..=2),
            matches_on_order,
            requests: [(); 3].map(|()| Request::draw(rng, matches_on_order)),
            steps: [vec![first], later].concat(),
            last_job: Keyless::draw(rng),
        }
    }

    pub(super) fn request(&self, key: &str) -> &Request {
        &self.requests[KEYS.iter().position(|known| *known == key).unwrap()]
    }
}

impl Request {
    /// How many payments the model asks for.
    pub(super) fn payments(&self) -> usize {
        let valid =
            self.rounds.iter().filter(|(_, spelling)| !matches!(spelling, Spelling::Commented));
        let orders = valid.flat_map(|(orders, _)| *orders);
        orders.filter(|order| self.tools[**order] != ToolKind::ReadOnly).count()
    }

    fn draw(rng: &mut SmallRng, rewords: bool) -> Self {
        use Spelling::{BlankMemo, Commented, FloatAmount, NullMemo, Respelled, Reworded, Sloppy};
        use ToolKind::{Idempotent, Plain, ReadOnly, Reconciling};
        let kinds = [Plain, Plain, Idempotent, Idempotent, Reconciling, Reconciling, ReadOnly];
        let round = |rng: &mut SmallRng| {
            let orders = one_of(rng, &[&[0][..], &[0], &[0, 1], &[1, 0]]);
            let alike = if rewords { Reworded } else { BlankMemo };
            let spellings = [
                Spelling::Plain,
                Sloppy,
                FloatAmount,
                NullMemo,
                Respelled,
                Commented,
                alike,
                alike,
            ];
            (orders, one_of(rng, &spellings))
        };
        Self {
            is_typed: rng.random_bool(0.3),
            tools: [(); 2].map(|()| one_of(rng, &kinds)),
            rounds: several(rng, 1, 4, round),
        }
    }
}

impl Step {
    fn draw(rng: &mut SmallRng) -> Self {
        let action = match rng.random_range(0..124) {
            0..38 => Action::Run(Job::draw(rng)),
            38..52 => Action::Approve(Job::draw(rng)),
            52..60 => Action::Stop(Stop::draw(rng)),
            60..68 => Action::Cancel,
            68..72 => Action::CancelPrefix,
            72..75 => Action::Deny,
            75..84 => Action::Resolve,
            84..93 => Action::Erase,
            93..98 => Action::Forget,
            98..103 => Action::Prune,
            103..116 => Action::RunKeyless(Keyless::draw(rng), Job::draw(rng)),
            _ => disturbance(rng),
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
            PayThenDoubt,
            DoubtUnpaid,
            FailUnpaid,
            HangUnpaid,
        ];
        let verdicts = [Allow, Allow, AllowLate, AllowLate, Hang, Refuse, Defer, Defer, Fail];
        let moments = [Queued, Created, InHandler, InHandler, ToolFinished, ResultsSent, TaskEnded];
        Self {
            verdicts: several(rng, 0, 2, |rng| one_of(rng, &verdicts)),
            endings: several(rng, 0, 3, |rng| one_of(rng, &endings)),
            has_tool_timeout: rng.random(),
            reports_faults: rng.random_bool(0.7),
            calls_at_once: rng.random_range(1..=2),
            is_look_up_broken: rng.random_bool(0.15),
            stop: rng.random_bool(0.6).then(|| (Stop::draw(rng), one_of(rng, &moments))),
        }
    }
}

impl Ending {
    pub(super) fn pays(self) -> bool {
        !matches!(self, Self::Decline | Self::DoubtUnpaid | Self::FailUnpaid | Self::HangUnpaid)
    }
}

impl Keyless {
    fn draw(rng: &mut SmallRng) -> Self {
        one_of(rng, &[Self::WithJournal, Self::WithoutJournal, Self::Chat])
    }
}

impl Stop {
    fn draw(rng: &mut SmallRng) -> Self {
        use Stop::{Detach, Drop, Token};
        one_of(rng, &[Drop, Drop, Drop, Detach, Detach, Token, Token])
    }
}

/// A create is only refused: one whose reply is lost leaves a task that nobody can name.
fn disturbance(rng: &mut SmallRng) -> Action {
    use Fault::{Delay, LostReply, LostRequest, StaleRead, Status};
    let late = Delay(std::time::Duration::from_millis(50));
    let routes = [Route::CreateTask, Route::GetTask, Route::SubmitToolResults, Route::CancelTask];
    let route = one_of(rng, &routes);
    let faults = match route {
        Route::CreateTask => &[Status(429), late][..],
        Route::GetTask => &[Status(503), LostReply, StaleRead, late],
        _ => &[Status(503), LostRequest, LostReply, late],
    };
    // The request after them works, so that the faults of several steps stay within the retries.
    let faults = several(rng, 1, 2, |rng| one_of(rng, faults));
    Action::Disturb(route, [faults, vec![Fault::None]].concat())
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
        let Self { slots, matches_on_order, last_job, .. } = self;
        writeln!(
            f,
            "slots: {slots}, matches on order: {matches_on_order}, last job: {last_job:?}"
        )?;
        for key in KEYS.iter().filter(|key| self.steps.iter().any(|step| step.key == **key)) {
            writeln!(f, "{key}: {:?}", self.request(key))?;
        }
        self.steps.iter().try_for_each(|step| writeln!(f, "{step:?}"))
    }
}
