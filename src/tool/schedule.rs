//! Answers a round: in what order its calls run, and what ends it early.

use std::future::pending;
use std::sync::atomic::Ordering;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::attempt::answer_call;
use super::ledger::{CallRecord, Stage};
use super::repeats::{Action, History};
use super::round::{Flow, Round};
use super::settings::OnFault;
use crate::error::{Error, Result};

impl Round<'_> {
    /// Answers the calls that have no output yet.
    pub(crate) async fn answer(&self) -> Result<Flow> {
        let unanswered = self.records_where(|record| record.stage.output().is_none());
        if unanswered.is_empty() {
            return self.mark_outputs_as_read().await.map(Flow::GoOn);
        }
        self.run_context.check_detach()?;
        if self.tools.settings.on_fault == OnFault::EndRun {
            self.check_for_certain_faults(&unanswered)?;
        }
        let mut waiting = unanswered.into_iter();
        let mut running = FuturesUnordered::new();
        let mut outcome = Ok(());
        loop {
            let room = self.tools.settings.max_concurrent_calls.max(1) - running.len();
            // Boxed, since the set allocates one more entry than it holds, each as large as its future.
            let starting = waiting.by_ref().take(room);
            running.extend(starting.map(|record| Box::pin(answer_call(self, record))));
            let answered = tokio::select! {
                biased;
                error = self.detached_in_time() => return Err(error),
                answered = running.next() => answered,
            };
            match answered {
                Some(Ok(Flow::GoOn(()))) => {}
                Some(Err(error)) if self.run_context.is_draining() => {
                    outcome = outcome.and(Err(error));
                }
                Some(ended_early) => return ended_early,
                None => break,
            }
        }
        outcome.and(self.run_context.check())?;
        self.mark_outputs_as_read().await.map(Flow::GoOn)
    }

    /// A fault that is certain to come ends the round before any handler has an effect.
    fn check_for_certain_faults(&self, records: &[CallRecord]) -> Result<()> {
        for record in records {
            let policy = || self.tools.repeat_policy(self.tools.name_meant(&record.call.name));
            if record.stage == Stage::Started
                && matches!(policy().action(&History::CutShort), Action::ReportUnknown)
            {
                return Err(self.outcome_unknown(record));
            }
            self.tools.check_has_handler(&record.call, true)?;
        }
        Ok(())
    }

    /// Ends on a detach, unless a handler has started: the process that resumes the task could run that
    /// one again.
    async fn detached_in_time(&self) -> Error {
        let error = self.run_context.detached().await;
        if self.has_started_a_handler.load(Ordering::Relaxed) { pending().await } else { error }
    }

    /// The model is about to read the outputs that a person has found, so an equal call after this round
    /// is a new one.
    async fn mark_outputs_as_read(&self) -> Result<()> {
        for record in self.records_where(|record| record.is_unread) {
            self.save(&CallRecord { is_unread: false, ..record }, None).await?;
        }
        Ok(())
    }
}
