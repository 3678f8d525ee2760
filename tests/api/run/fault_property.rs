//! The promise on failures, over drawn scripts, faults and stop points.
//!
//! `PROPTEST_CASES=2000 cargo test --all-features fault_property` runs more of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use aist_client::testing::{FakeService, FakeTask, Fault, Route, Script};
use aist_client::{
    CancellationToken, Cleanup, Client, ErrorKind, Event, HandlerMap, HandlerResult, Result,
    RunOptions, Task, ToolCall,
};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::drawn::check_some;
use crate::support::garbling::{UNREADABLE, garbling};
use crate::support::*;

/// As many stale reads in a row as the grace of `options()` covers.
const MAX_STALE_READS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stop {
    Never,
    Token,
    Drop,
    Detach,
    /// Each run but the last detaches, and the next resumes its task at once.
    DetachAndResume,
    Timeout,
    HandlerFault,
}

#[derive(Clone, Debug)]
struct Case {
    /// Whether the assistant thinks first, and the argument of each call.
    rounds: Vec<(bool, Vec<u8>)>,
    faults: [(Route, Vec<Fault>); 4],
    /// What a gateway puts in place of the bodies of successful replies.
    bodies: [(Route, Vec<Option<&'static str>>); 4],
    stop: Stop,
    /// The stop comes at this callback, or after this many milliseconds.
    at_callback: usize,
    at_millis: u64,
    keep: bool,
    stale_reads_on_resume: usize,
}

fn faults(route: Route, most: usize) -> impl Strategy<Value = (Route, Vec<Fault>)> {
    let fault = prop_oneof![
        4 => Just(Fault::None),
        2 => Just(Fault::LostRequest),
        2 => Just(Fault::LostReply),
        4 => Just(Fault::StaleRead),
        2 => prop::sample::select(vec![408, 429, 500, 502, 503, 409]).prop_map(Fault::Status),
        2 => (1..30_u64).prop_map(|millis| Fault::Delay(Duration::from_millis(millis))),
    ];
    vec(fault, 0..=most).prop_map(move |mut faults| {
        let mut stale = 0;
        faults.retain(|fault| {
            stale += usize::from(*fault == Fault::StaleRead);
            *fault != Fault::StaleRead || stale <= MAX_STALE_READS
        });
        (route, faults)
    })
}

fn bodies(route: Route, most: usize) -> impl Strategy<Value = (Route, Vec<Option<&'static str>>)> {
    let body = prop::option::weighted(0.25, prop::sample::select(&UNREADABLE[..]));
    vec(body, 0..=most).prop_map(move |bodies| (route, bodies))
}

fn cases() -> impl Strategy<Value = Case> {
    let rounds = vec((any::<bool>(), vec(0..2_u8, 1..3)), 0..5).prop_map(|mut rounds| {
        // The same round twice in a row cannot be told from one that was never answered.
        rounds.dedup_by(|a, b| a.1 == b.1);
        rounds
    });
    let faults = [
        faults(Route::CreateTask, 1),
        faults(Route::GetTask, 12),
        faults(Route::SubmitToolResults, 5),
        faults(Route::CancelTask, 3),
    ];
    let bodies = [
        bodies(Route::CreateTask, 1),
        bodies(Route::GetTask, 12),
        bodies(Route::SubmitToolResults, 5),
        bodies(Route::CancelTask, 3),
    ];
    let stops = vec![
        Stop::Never,
        Stop::Never,
        Stop::Token,
        Stop::Drop,
        Stop::Detach,
        Stop::DetachAndResume,
        Stop::DetachAndResume,
        Stop::Timeout,
        Stop::HandlerFault,
    ];
    (
        rounds,
        (faults, bodies),
        prop::sample::select(stops),
        0..12_usize,
        0..150_u64,
        prop::bool::weighted(0.1),
        0..=MAX_STALE_READS,
    )
        .prop_map(
            |(
                rounds,
                (faults, bodies),
                stop,
                at_callback,
                at_millis,
                keep,
                stale_reads_on_resume,
            )| Case {
                rounds,
                faults,
                bodies,
                stop,
                at_callback,
                at_millis,
                keep,
                stale_reads_on_resume,
            },
        )
}

impl Case {
    /// Every round uses the same ids.
    fn script(&self) -> Script {
        self.rounds.iter().fold(Script::new(), |script, (thinks, arguments)| {
            let script = if *thinks { script.think(TICK) } else { script };
            script.calls(arguments.iter().enumerate().map(|(index, n)| {
                ToolCall::new(format!("work:{index}"), "work", json!({ "index": index, "n": n }))
            }))
        })
    }

    /// The handler logs its arguments, and answers with its place in that log.
    fn options(
        &self,
        trigger: &CancellationToken,
        runs: &Log<Value>,
        events: &Log<Event>,
    ) -> RunOptions {
        let countdown = Arc::new(AtomicUsize::new(self.at_callback));
        let fire = trigger.clone();
        let tick = move || {
            if countdown.fetch_sub(1, Ordering::SeqCst) == 0 {
                fire.cancel();
            }
        };
        let on_poll = tick.clone();
        let on_event = tick.clone();
        let runs = runs.clone();
        let events = events.clone();
        let stop = self.stop;
        let fired = trigger.clone();
        let handlers = HandlerMap::new().on("work", move |args: Value| {
            let place = runs.entries().len();
            runs.push(args);
            tick();
            let fails = stop == Stop::HandlerFault && fired.is_cancelled();
            async move {
                tokio::task::yield_now().await;
                if fails { HandlerResult::Err("fault".into()) } else { Ok(place.to_string()) }
            }
        });
        let options = options().tools(handlers).keep_task_on_error(self.keep);
        let options = options.on_status(move |_| on_poll()).on_event(move |event| {
            events.push(event.clone());
            on_event();
        });
        match self.stop {
            Stop::Token => options.cancellation_token(trigger.clone()),
            Stop::Detach | Stop::DetachAndResume => options.detach_token(trigger.clone()),
            Stop::Timeout => options.timeout(Duration::from_millis(self.at_millis)),
            Stop::Never | Stop::Drop | Stop::HandlerFault => options,
        }
    }

    /// `None` if the run was dropped.
    async fn run(
        &self,
        client: &Client,
        runs: &Log<Value>,
        events: &Log<Event>,
    ) -> Option<Result<Task>> {
        let trigger = CancellationToken::new();
        let stopper = async {
            let _ =
                tokio::time::timeout(Duration::from_millis(self.at_millis), trigger.cancelled())
                    .await;
            trigger.cancel();
            if self.stop != Stop::Drop {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            outcome = client.run_task(request(), self.options(&trigger, runs, events)) => Some(outcome),
            () = stopper => None,
        }
    }

    async fn check(self) {
        let service = FakeService::start(self.script()).await;
        let client = builder(garbling(&service, self.bodies.clone()).await, service.token())
            .build()
            .unwrap();
        for (route, faults) in self.faults.clone() {
            service.inject(route, faults);
        }
        let runs = Log::new();
        let events = Log::new();
        let mut outcome = self.run(&client, &runs, &events).await;
        for resume in 1.. {
            let Some(Err(error)) = &outcome else { break };
            let Some(uuid) = error.task_uuid().filter(|_| {
                self.stop == Stop::DetachAndResume
                    && matches!(error.kind(), ErrorKind::Detached { .. })
            }) else {
                break;
            };
            let trigger = CancellationToken::new();
            let options = self.options(&trigger, &runs, &events);
            let options =
                if resume < 3 { options } else { options.detach_token(CancellationToken::new()) };
            service.clear_faults();
            service.inject(Route::GetTask, vec![Fault::StaleRead; self.stale_reads_on_resume]);
            outcome = Some(client.resume_task(uuid.to_owned(), options).await);
        }
        client.wait_for_cleanup().await;

        let tasks = service.tasks();
        let story = format!("{self:?}\n{outcome:?}\n{:?}\n{tasks:?}", events.entries());
        let has_failed_to_read = |error: &aist_client::Error| matches!(error.kind(), ErrorKind::Decode { route, .. } if route.starts_with("GET"));
        let error = outcome.as_ref().and_then(|outcome| outcome.as_ref().err());
        assert!(!error.is_some_and(has_failed_to_read), "an odd reply cost the task: {story}");
        assert!(tasks.len() <= 1, "two creates were accepted: {story}");
        match tasks.first() {
            Some(task) => {
                assert_calls_ran_once_and_were_answered(task, &runs.entries(), &story);
                self.assert_no_silent_leak(&service, outcome, &events.entries(), &story);
            }
            None => assert!(runs.entries().is_empty(), "{story}"),
        }
    }

    fn assert_no_silent_leak(
        &self,
        service: &FakeService,
        outcome: Option<Result<Task>>,
        events: &[Event],
        story: &str,
    ) {
        let cleanup = match outcome {
            Some(Ok(_)) => Cleanup::NotNeeded,
            Some(Err(error)) => {
                assert!(error.may_have_created_task(), "{story}");
                error.cleanup()
            }
            // A dropped run has no error, so its last event must say it.
            None => match events.last() {
                Some(Event::Cleanup { outcome, .. }) => *outcome,
                _ => Cleanup::NotNeeded,
            },
        };
        let was_injected = |route, fault| {
            self.faults.iter().any(|(on, faults)| *on == route && faults.contains(&fault))
        };
        let is_unnamed = was_injected(Route::CreateTask, Fault::LostReply)
            || self.bodies[0].1.iter().any(Option::is_some);
        let is_excused = match cleanup {
            Cleanup::Kept => {
                self.keep
                    || self.stop == Stop::Detach
                    || (self.stop == Stop::DetachAndResume && is_unnamed)
            }
            Cleanup::Failed => is_unnamed || was_injected(Route::CancelTask, Fault::Status(409)),
            _ => false,
        };
        assert!(is_excused || service.tasks()[0].status.is_terminal(), "the task leaked: {story}");
    }
}

/// Calls run in order, so the log must be a start of the calls made, and result N must be "N".
fn assert_calls_ran_once_and_were_answered(task: &FakeTask, runs: &[Value], story: &str) {
    let calls: Vec<_> = task.rounds.iter().flat_map(|round| &round.calls).collect();
    let arguments: Vec<_> = calls.iter().map(|call| call.arguments.clone()).collect();
    assert!(arguments.starts_with(runs), "a call ran twice: {runs:?} in {story}");
    for (place, result) in task.rounds.iter().flat_map(|round| &round.results).enumerate() {
        let expected = (calls[place].id.as_str(), place.to_string());
        assert_eq!((result.id.as_str(), result.output.text().into()), expected, "{story}");
    }
}

#[test]
fn no_task_leaks_and_nothing_happens_twice() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    check_some(128, cases(), |case| runtime.block_on(case.check()));
}
