//! The cycle: poll, answer, submit. The caller wraps the deadline and the clean-up around it.

use std::future::pending;
use std::mem;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::owned_run::OwnedRun;
use super::rounds::{Handover, NextStep, Rounds};
use super::setup::Run;
use crate::client::TaskRoutes;
use crate::context::Event;
use crate::error::{Error, ErrorKind, Result};
use crate::http::Repeat;
use crate::lease::{Lease, TaskState};
use crate::task::{Task, ToolCall};
use crate::tool::{AfterGuards, Ledger, LedgerRound, Round};

/// How long a detach waits for one read, once the results are safely with the service.
const DETACH_READ_LIMIT: Duration = Duration::from_secs(3);

/// Polls one task, and answers its rounds until it ends.
pub(super) struct Driver<'a> {
    run: &'a Run<'a>,
    ledger: Ledger,
    rounds: Rounds,
    /// Since the create or the last submit.
    waiting_since: Instant,
    /// Whether to poll without waiting first. A new task needs time, while a resumed one may be
    /// ready.
    is_poll_due: bool,
}

impl<'a> Driver<'a> {
    /// `task` is what was known of the task when the lease was granted.
    pub(super) fn new(run: &'a Run<'a>, task: TaskState, stored: Vec<LedgerRound>) -> Self {
        let rounds = Rounds::new(run.options.grace, task == TaskState::Unread, &stored);
        let mut ledger = Ledger::default();
        for round in stored {
            ledger.push(round);
        }
        let is_poll_due = task != TaskState::Absent;
        Self { run, ledger, rounds, waiting_since: Instant::now(), is_poll_due }
    }

    pub(super) async fn drive(&mut self, uuid: &str, owned: &mut OwnedRun) -> Result<Task> {
        let routes = &self.run.client.routes_of(uuid)?;
        self.waiting_since = Instant::now();
        loop {
            let Some(task) = self.poll(routes, owned).await? else { continue };
            match self.rounds.after_poll(&task, Instant::now().into_std()) {
                NextStep::Finish => return Ok(task),
                NextStep::Fail(error) => return self.detach_if_safe().and(Err(error)),
                NextStep::Wait => continue,
                NextStep::Answer => self.begin_round(task.pending_tool_calls)?,
                NextStep::Continue | NextStep::Send => {}
                NextStep::Resend(cause) => {
                    self.detach_if_safe()?;
                    self.run.context.report_retry(&cause, Duration::ZERO);
                }
            }
            if let Some(task) = self.answer(routes, &*owned.lease).await? {
                return Ok(task);
            }
            self.submit(routes).await?;
        }
    }

    /// Answers what is left of the latest round. Returns the task instead if it ends while a guard waits.
    async fn answer(&mut self, routes: &TaskRoutes, lease: &dyn Lease) -> Result<Option<Task>> {
        let run = self.run;
        let after_guards: AfterGuards<'_> = &|guard_time| {
            Box::pin(async move {
                if guard_time <= run.options.poll_interval {
                    return Ok(None);
                }
                let task = run.read(routes).await?;
                if !task.status.is_terminal() {
                    return Ok(None);
                }
                // The run may have been told to drain, and then the calls under way may still finish.
                lease.check().await?;
                run.context.check().map(|()| Some(task))
            })
        };
        let was_finished = self.ledger.latest.is_finished();
        let ended_task =
            Round::new(&run.tools, run.context, lease, &mut self.ledger, Some(after_guards))
                .answer()
                .await?;
        // Saving the last output has just shown that the lease still holds, unless a listener has
        // blocked since then.
        if ended_task.is_none() && (was_finished || run.context.has_listener()) {
            lease.check().await?;
        }
        Ok(ended_task)
    }

    /// Adds to `error` the calls whose effects the service has not heard of.
    pub(super) fn add_calls_to(&self, error: Error) -> Error {
        let error = error.with_unfinished_calls(self.ledger.unfinished_calls());
        if self.rounds.are_results_delivered() {
            return error;
        }
        error.with_unsent_results(self.ledger.latest.results())
    }

    /// Waits, and reads the task. Gives `None` for a new task that the service may not find yet.
    async fn poll(&mut self, routes: &TaskRoutes, owned: &mut OwnedRun) -> Result<Option<Task>> {
        let is_due = mem::take(&mut self.is_poll_due);
        let handover = self.rounds.handover();
        let read = async {
            if !is_due {
                self.wait_for_next_poll().await;
            }
            self.run.read(routes).await
        };
        let outcome = tokio::select! {
            biased;
            error = self.handed_over(handover) => return Err(error),
            outcome = read => outcome,
        };
        let was_unread = owned.task == TaskState::Unread;
        owned.note_read(&outcome);
        let Err(error) = outcome else { return outcome.map(Some) };
        if handover != Handover::Unsafe {
            self.run.context.check_detach()?;
        }
        let is_new = !was_unread && self.run.context.progress().last_status.is_none();
        let is_doubted = is_new
            && error.status() == Some(404)
            && !self.rounds.confirms_not_found(Instant::now().into_std());
        if is_doubted { Ok(None) } else { Err(error) }
    }

    /// A run that waits only for the grace to pass polls faster, to be through it sooner.
    async fn wait_for_next_poll(&self) {
        let Run { options, context, .. } = self.run;
        let (usual, is_confirming) = {
            let progress = context.progress();
            let gap = options.polling.gap(
                options.poll_interval,
                self.waiting_since.elapsed(),
                progress.was_rate_limited,
            );
            (gap, self.rounds.is_confirming(progress.last_status.as_ref()))
        };
        let hurried = async {
            if !is_confirming {
                context.detached().await;
            }
            sleep(options.grace.gap(usual)).await;
        };
        tokio::select! {
            () = sleep(usual) => {}
            () = hurried => {}
        }
    }

    /// Ends when a detach may cut the current poll short.
    async fn handed_over(&self, handover: Handover) -> Error {
        let error = self.run.context.detached().await;
        match handover {
            Handover::Safe => {}
            Handover::AfterARead => {
                sleep(self.run.options.grace.time.saturating_add(DETACH_READ_LIMIT)).await;
            }
            Handover::Unsafe => pending().await,
        }
        error
    }

    fn detach_if_safe(&self) -> Result<()> {
        if self.rounds.handover() == Handover::Safe {
            self.run.context.check_detach()
        } else {
            Ok(())
        }
    }

    fn begin_round(&mut self, calls: Vec<ToolCall>) -> Result<()> {
        self.run.context.check_detach()?;
        let limit = self.run.options.max_rounds;
        if self.rounds.count() >= limit {
            return Err(Error::new(ErrorKind::MaxRounds { limit }));
        }
        self.rounds.record_round(&calls);
        self.ledger.push(self.run.tools.new_round(self.rounds.count(), calls));
        Ok(())
    }

    /// Sends the latest results once. After a failure, the next polls show whether they arrived.
    /// Sending them again blindly could answer the next round.
    async fn submit(&mut self, routes: &TaskRoutes) -> Result<()> {
        let Run { client, context, .. } = self.run;
        context.progress().was_rate_limited = false;
        let results = self.ledger.latest.results();
        let count = results.len();
        let outcome = client.submit(routes, results, Repeat::Never, context).await;
        match &outcome {
            Ok(()) => {
                let round = self.rounds.count();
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
        self.waiting_since = Instant::now();
        Ok(())
    }
}
