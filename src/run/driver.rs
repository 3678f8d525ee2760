//! The cycle: poll, answer, submit. The caller wraps the deadline and the clean-up around it.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Run;
use super::answering::{Answered, answer_round};
use super::owned_task::OwnedTask;
use super::rounds::{Handover, Next, Rounds};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::http::Repeat;
use crate::ledger::{Ledger, LedgerRound};
use crate::task::{Task, ToolCall, ToolResult};

/// How long a detach waits for one read, once the results are safely with the service.
const DETACH_READ_LIMIT: Duration = Duration::from_secs(3);

pub(super) struct Driver<'a> {
    run: &'a Run<'a>,
    ledger: Ledger,
    rounds: Rounds,
    /// Since the create or the last submit.
    waiting_since: Instant,
}

impl<'a> Driver<'a> {
    pub(super) fn new(run: &'a Run<'a>, is_resumed: bool) -> Self {
        let rounds = Rounds::new(run.options.grace, is_resumed);
        Self { run, ledger: Ledger::default(), rounds, waiting_since: Instant::now() }
    }

    pub(super) async fn drive(&mut self, uuid: &str, owned: &mut OwnedTask) -> Result<Task> {
        self.waiting_since = Instant::now();
        loop {
            let Some(task) = self.poll(uuid, owned).await? else { continue };
            match self.rounds.after_poll(&task, Instant::now().into_std()) {
                Next::Finish => return Ok(task),
                Next::Wait => continue,
                Next::Answer => {
                    self.run.context.check_detach()?;
                    if let Answered::TaskEnded(task) =
                        self.answer(uuid, task.pending_tool_calls).await?
                    {
                        return Ok(*task);
                    }
                }
                Next::Resend(cause) => {
                    self.detach_if_safe()?;
                    self.run.context.report_retry(&cause, Duration::ZERO);
                }
                Next::Fail(error) => return self.detach_if_safe().and(Err(error)),
            }
            self.submit(uuid).await?;
        }
    }

    /// The results of the latest round, unless the service is known to have them.
    pub(super) fn unsent_results(&self) -> Vec<ToolResult> {
        let round = self.ledger.rounds.last().filter(|_| !self.rounds.are_results_delivered());
        round.map(LedgerRound::results).unwrap_or_default()
    }

    /// `None` for a new task that the service may not find yet.
    async fn poll(&mut self, uuid: &str, owned: &mut OwnedTask) -> Result<Option<Task>> {
        // A new task needs time, while a resumed one may have been waiting for long.
        let (is_due, handover) = (owned.is_unread(), self.rounds.handover());
        let read = async {
            if !is_due {
                self.wait_for_next_poll().await;
            }
            self.run.read(uuid).await
        };
        let outcome = tokio::select! {
            biased;
            error = self.handed_over(handover) => return Err(error),
            outcome = read => outcome,
        };
        owned.note_read(&outcome);
        let Err(error) = outcome else { return outcome.map(Some) };
        if handover != Handover::Unsafe {
            self.run.context.check_detach()?;
        }
        let is_new = !is_due && self.run.context.progress().last_status.is_none();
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

    async fn answer(&mut self, uuid: &str, calls: Vec<ToolCall>) -> Result<Answered> {
        let limit = self.run.options.max_rounds;
        if self.rounds.count() >= limit {
            return Err(Error::new(ErrorKind::MaxRounds { limit }));
        }
        self.rounds.record_round(&calls);
        self.ledger.rounds.push(LedgerRound::new(calls));
        answer_round(self.run, uuid, &mut self.ledger).await
    }

    /// Sends the latest results once. What a failure means is for the next polls to show, since a
    /// blind repeat could land on the next round.
    async fn submit(&mut self, uuid: &str) -> Result<()> {
        let Run { client, context, .. } = self.run;
        context.progress().was_rate_limited = false;
        let results = self.ledger.rounds.last().map(LedgerRound::results).unwrap_or_default();
        let outcome = client.submit(uuid, &results, Repeat::Never, context).await;
        match &outcome {
            Ok(()) => {
                let (round, count) = (self.rounds.count(), results.len());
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
