//! The steps of the cycle: poll, answer and submit.

use std::future::pending;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::options::RunOptions;
use super::rounds::{Fingerprint, Handover, NextStep, Rounds};
use super::state::Run;
use crate::client::{Client, TaskRoutes};
use crate::context::{Event, RunContext};
use crate::error::{Error, ErrorKind, Result};
use crate::http::RetryRule;
use crate::lease::TaskState;
use crate::recovery::ignore_panic;
use crate::task::{Task, TaskStatus, ToolCall};
use crate::text::excerpt;
use crate::tool::{AfterGuards, Dispatcher, Flow, Ledger, LedgerRound, Round};

/// How long a detach waits for one read, once the results are safely with the service.
const DETACH_READ_LIMIT: Duration = Duration::from_secs(3);
const SHORTEST_GAP_BEFORE_DEADLINE: Duration = Duration::from_millis(100);

/// What a poll has found.
pub(super) enum Polled {
    Task(Task),
    /// The task is new, and the service may not find it yet.
    NotFoundYet,
}

/// Polls one task, and answers its rounds.
pub(super) struct Driver<'a> {
    pub(super) run: &'a mut Run,
    tools: &'a Dispatcher<'a>,
    ledger: Ledger,
    rounds: Rounds,
    /// What the latest poll has shown.
    last_status: Option<TaskStatus>,
    /// Since the first poll or the last submit.
    waiting_since: Option<Instant>,
    /// Whether to poll without waiting first. A new task needs time, while a resumed one may be
    /// ready.
    is_poll_due: bool,
    /// Whether the latest poll was brought forward, since the usual one would have missed the deadline.
    is_near_deadline: bool,
}

impl<'a> Driver<'a> {
    /// `begun` are the rounds of earlier runs of the same task.
    pub(super) fn new(
        run: &'a mut Run,
        tools: &'a Dispatcher<'a>,
        begun: Vec<LedgerRound>,
    ) -> Self {
        let rounds = Rounds::new(run.options.grace, run.task == TaskState::Unread, &begun);
        let ledger = tools.take_over(begun, &run.context, &*run.lease);
        let is_poll_due = run.task != TaskState::Absent;
        Self {
            run,
            tools,
            ledger,
            rounds,
            last_status: None,
            waiting_since: None,
            is_poll_due,
            is_near_deadline: false,
        }
    }

    /// Waits, and reads the task.
    pub(super) async fn poll(&mut self, routes: &TaskRoutes) -> Result<Polled> {
        let gap = (!mem::take(&mut self.is_poll_due)).then(|| self.plan_next_poll());
        self.waiting_since.get_or_insert_with(Instant::now);
        let Run { client, options, context, .. } = &*self.run;
        let handover = self.rounds.handover();
        let read = async {
            if let Some(gap) = gap {
                wait_for_next_poll(options, context, gap).await;
            }
            read_task(client, options, context, routes).await
        };
        let outcome = tokio::select! {
            biased;
            error = handed_over(options, context, handover) => return Err(error),
            outcome = read => outcome,
        };
        self.run.has_failed_to_read = outcome.is_err();
        let error = match outcome {
            Ok(task) => {
                self.run.task = TaskState::Active;
                self.last_status = Some(task.status.clone());
                return Ok(Polled::Task(task));
            }
            Err(error) => error,
        };
        let was_unread = self.run.task == TaskState::Unread;
        if was_unread && error.is_not_found() {
            self.run.task = TaskState::Absent;
        }
        if handover != Handover::Unsafe {
            self.run.context.check_detach()?;
        }
        let is_new = !was_unread && self.last_status.is_none();
        let is_doubted = is_new
            && error.status() == Some(404)
            && !self.rounds.confirms_not_found(Instant::now().into_std());
        if is_doubted { Ok(Polled::NotFoundYet) } else { Err(error) }
    }

    /// Returns the time until the next poll.
    fn plan_next_poll(&mut self) -> Duration {
        let Run { options, context, .. } = &*self.run;
        let waited = self.waiting_since.map(|since| since.elapsed()).unwrap_or_default();
        let was_rate_limited = context.was_rate_limited();
        let mut gap = options.polling.gap(options.poll_interval, waited, was_rate_limited);
        // A run that waits only for the grace to pass polls faster, to be through it sooner.
        if self.rounds.is_confirming(self.last_status.as_ref()) {
            gap = options.grace.gap(gap);
        }
        // The task may well end before the deadline, so the run must not sleep past it.
        let too_short = context.time_left().filter(|left| *left <= gap && !was_rate_limited);
        self.is_near_deadline = too_short.is_some();
        too_short.map_or(gap, |left| (left / 2).max(SHORTEST_GAP_BEFORE_DEADLINE))
    }

    pub(super) fn next_step(&mut self, task: &Task) -> NextStep {
        let now = Instant::now().into_std();
        let step = self.rounds.after_poll(task, now, |call| self.tools.only_reads(call));
        let starts_handlers = match step {
            NextStep::Answer(_) | NextStep::Continue => true,
            NextStep::Send => !self.ledger.latest.is_finished(),
            _ => false,
        };
        // The deadline would cut a handler short, and leave its call in doubt.
        if starts_handlers && self.is_near_deadline { NextStep::Wait } else { step }
    }

    pub(super) fn begin_round(&mut self, round: Fingerprint, calls: Vec<ToolCall>) -> Result<()> {
        self.run.context.check_detach()?;
        let limit = self.run.options.max_rounds;
        if self.rounds.count() >= limit {
            return Err(Error::new(ErrorKind::MaxRounds { limit }));
        }
        self.rounds.record_round(round);
        self.ledger.push(self.tools.new_round(self.rounds.count(), calls));
        Ok(())
    }

    /// Answers what is left of the latest round.
    pub(super) async fn answer(&mut self, routes: &TaskRoutes) -> Result<Flow> {
        let Run { client, options, context, lease, .. } = &*self.run;
        let has_failed_to_read = &AtomicBool::new(false);
        let after_guards: AfterGuards<'_> = &|guard_time| {
            Box::pin(async move {
                if guard_time <= options.poll_interval {
                    return Ok(Flow::GoOn(()));
                }
                let read = read_task(client, options, context, routes).await;
                let task =
                    read.inspect_err(|_| has_failed_to_read.store(true, Ordering::Relaxed))?;
                if !task.status.is_terminal() {
                    return Ok(Flow::GoOn(()));
                }
                // The run may have been told to drain, and then the calls under way may still finish.
                lease.check().await?;
                context.check().map(|()| Flow::TaskEnded(task.into()))
            })
        };
        let was_finished = self.ledger.latest.is_finished();
        let answered =
            Round::new(self.tools, context, &**lease, &mut self.ledger, Some(after_guards))
                .answer()
                .await;
        self.run.has_failed_to_read = has_failed_to_read.load(Ordering::Relaxed);
        let flow = answered?;
        // Results may be sent only while the lease holds. Saving an output checks that too, so this check is
        // needed only if nothing was saved, or if a listener has run since, which can take any time.
        if matches!(flow, Flow::GoOn(())) && (was_finished || self.run.context.has_listener()) {
            self.run.lease.check().await?;
        }
        Ok(flow)
    }

    pub(super) fn prepare_resend(&self, cause: &Error) -> Result<()> {
        self.detach_if_safe()?;
        self.run.context.report_retry(cause, Duration::ZERO);
        Ok(())
    }

    /// Sends the latest results once. After a failure, the next polls show whether they arrived.
    /// Sending them again blindly could answer the next round.
    pub(super) async fn submit(&mut self, routes: &TaskRoutes) -> Result<()> {
        let Run { client, context, .. } = &*self.run;
        context.forget_rate_limit();
        let results = self.ledger.latest.results();
        let count = results.len();
        let outcome = client.submit(routes, results, RetryRule::Never, context).await;
        let outcome = outcome.map_err(|error| name_largest_result(error, &self.ledger.latest));
        match &outcome {
            Ok(()) => {
                let round = self.ledger.latest.number;
                context.emit(|origin| Event::ResultsSent { origin, round, count });
            }
            Err(error)
                if error.is_unauthorized() || client.retry_policy().is_too_long_a_wait(error) =>
            {
                return outcome;
            }
            Err(error) => sleep(error.retry_after().unwrap_or_default()).await,
        }
        self.rounds.record_send(outcome);
        self.waiting_since = Some(Instant::now());
        Ok(())
    }

    pub(super) fn detach_if_safe(&self) -> Result<()> {
        if self.rounds.handover() == Handover::Safe {
            self.run.context.check_detach()
        } else {
            Ok(())
        }
    }

    /// Adds to `error` the calls whose effects the service has not heard of.
    pub(super) fn add_calls_to(&self, error: Error) -> Error {
        let error = error.with_unfinished_calls(self.ledger.unfinished_calls());
        if self.rounds.are_results_delivered() {
            return error;
        }
        error.with_unsent_results(self.ledger.latest.results())
    }
}

/// Says what to cut if the results were refused for their size.
fn name_largest_result(error: Error, round: &LedgerRound) -> Error {
    let sizes = round
        .records
        .iter()
        .filter_map(|record| Some((record.stage.output()?.text().len(), &record.tool)));
    match sizes.max().filter(|_| error.status() == Some(413)) {
        Some((size, tool)) => error.with_hint(format!(
            "the largest result is that of `{}`, with {size} bytes; return less, or set `max_result_bytes`",
            excerpt(tool)
        )),
        None => error,
    }
}

/// Reads the task, and shows it to `on_status`.
async fn read_task(
    client: &Client,
    options: &RunOptions,
    context: &RunContext,
    routes: &TaskRoutes,
) -> Result<Task> {
    let task = client.read(routes, context).await?;
    context.note_status(&task.status);
    if let Some(on_status) = &options.on_status {
        ignore_panic(|| on_status(&task));
    }
    Ok(task)
}

/// A detach may have to wait for the grace to pass, so it shortens the gap.
async fn wait_for_next_poll(options: &RunOptions, context: &RunContext, gap: Duration) {
    let hurried = async {
        context.detached().await;
        sleep(options.grace.gap(gap)).await;
    };
    tokio::select! {
        () = sleep(gap) => {}
        () = hurried => {}
    }
}

/// Ends when a detach may cut the current poll short.
async fn handed_over(options: &RunOptions, context: &RunContext, handover: Handover) -> Error {
    let error = context.detached().await;
    match handover {
        Handover::Safe => {}
        Handover::AfterARead => sleep(options.grace.time.saturating_add(DETACH_READ_LIMIT)).await,
        Handover::Unsafe => pending().await,
    }
    error
}
