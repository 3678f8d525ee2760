//! The cycle: poll, answer, submit.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::lease::Lease;
use super::rounds::{Next, Rounds};
use super::{RunOptions, detached};
use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::http::Repeat;
use crate::stop::{Stop, fired, has_fired};
use crate::task::{Task, TaskStatus, ToolCall, ToolResult};
use crate::tool::{Dispatcher, Round};

/// It knows nothing of deadlines or clean-up: the run wraps those around it.
pub(super) struct Driver<'a> {
    client: &'a Client,
    tools: Dispatcher<'a>,
    options: &'a RunOptions,
    stop: &'a Stop,
    rounds: Rounds,
    waiting_since: Instant,
    pub(super) last_status: Option<TaskStatus>,
}

impl<'a> Driver<'a> {
    pub(super) fn new(
        client: &'a Client,
        tools: Dispatcher<'a>,
        options: &'a RunOptions,
        stop: &'a Stop,
    ) -> Self {
        Self {
            client,
            tools,
            options,
            stop,
            rounds: Rounds::new(options.grace),
            waiting_since: Instant::now(),
            last_status: None,
        }
    }

    pub(super) async fn drive(&mut self, uuid: &str, lease: &mut Lease) -> Result<Task> {
        self.waiting_since = Instant::now();
        loop {
            let task = match self.poll(uuid, lease).await {
                Err(error)
                    if error.status() == Some(404)
                        && self.last_status.is_none()
                        && !lease.is_unread()
                        && !self.rounds.is_surely_missing(Instant::now().into_std()) =>
                {
                    continue;
                }
                outcome => outcome?,
            };
            match self.rounds.after_poll(&task, Instant::now().into_std()) {
                Next::Finish => return Ok(task),
                Next::Fail(error) => return Err(error),
                Next::Wait => continue,
                Next::Answer => self.answer(uuid, task.pending_tool_calls).await?,
                Next::Resend(cause) => self.client.observer().retrying(&cause, Duration::ZERO),
            }
            self.submit(uuid).await?;
        }
    }

    async fn poll(&mut self, uuid: &str, lease: &mut Lease) -> Result<Task> {
        // A new task needs time, while a resumed one may have been waiting for long.
        let is_due = lease.is_unread();
        let read = async {
            if !is_due {
                sleep(self.gap()).await;
            }
            self.client.get_task(uuid).await
        };
        let detach = self.options.detach_token.as_ref().filter(|_| self.rounds.is_settled());
        let task = tokio::select! {
            biased;
            () = fired(detach) => return Err(detached()),
            task = read => task?,
        };
        lease.saw(&task.status);
        self.last_status = Some(task.status.clone());
        if let Some(on_status) = &self.options.on_status {
            on_status(&task);
        }
        Ok(task)
    }

    fn gap(&self) -> Duration {
        let (waited, was_rate_limited) =
            (self.waiting_since.elapsed(), self.client.observer().was_rate_limited());
        self.options.polling.gap(self.options.poll_interval, waited, was_rate_limited)
    }

    async fn answer(&mut self, uuid: &str, calls: Vec<ToolCall>) -> Result<()> {
        if has_fired(self.options.detach_token.as_ref()) {
            return Err(detached());
        }
        let limit = self.options.max_rounds;
        if self.rounds.count() >= limit {
            return Err(Error::new(ErrorKind::MaxRounds { limit }));
        }
        let number = self.rounds.count() + 1;
        let round = Round { number, calls: &calls, task_uuid: Some(uuid), stop: self.stop };
        let mut outputs = BTreeMap::new();
        self.tools.answer(round, |index, output| drop(outputs.insert(index, output))).await?;
        let answers = calls.iter().zip(outputs.into_values());
        let results = answers.map(|(call, output)| ToolResult::new(&call.id, output)).collect();
        self.rounds.record_answer(calls, results);
        Ok(())
    }

    /// Sends the latest results once. What a failure means is for the next polls to show, since a
    /// blind repeat could land on the next round.
    async fn submit(&mut self, uuid: &str) -> Result<()> {
        self.client.observer().forget_rate_limit();
        let results = self.rounds.latest_results();
        let outcome = self.client.submit(uuid, results, Repeat::Never).await;
        match &outcome {
            Ok(()) => {
                let (round, count) = (self.rounds.count(), results.len());
                self.options.shared.events.emit(|| Event::ResultsSent { round, count });
            }
            Err(error) if self.is_hopeless(error) => return outcome,
            Err(error) => sleep(error.retry_after().unwrap_or_default()).await,
        }
        self.rounds.record_send(outcome);
        self.waiting_since = Instant::now();
        Ok(())
    }

    fn is_hopeless(&self, error: &Error) -> bool {
        matches!(
            error.kind(),
            ErrorKind::Api { status: 401 | 403, .. } | ErrorKind::TokenProvider { .. }
        ) || self.client.retry_policy().is_too_long_a_wait(error)
    }
}
