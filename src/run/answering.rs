//! Answers the latest round of a run, and keeps its ledger up to date.

use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::SetOnce;

use super::Run;
use crate::client::TaskRoutes;
use crate::error::Result;
use crate::ledger::{CallState, Deferral, Entry, Ledger, LedgerRound, Record, idempotency_key};
use crate::task::{Task, ToolOutput};
use crate::tool::{OnDefer, Round, RoundLedger};

pub(super) enum Answered {
    /// Every call has its output in the ledger.
    Fully,
    /// The task ended while a guard waited.
    TaskEnded(Box<Task>),
}

struct Writer<'a> {
    run: &'a Run<'a>,
    routes: &'a TaskRoutes,
    round: Round<'a>,
    record: Option<&'a dyn Record>,
    states: Mutex<&'a mut [CallState]>,
    has_started_a_handler: AtomicBool,
    ended_task: SetOnce<Box<Task>>,
}

pub(super) async fn answer_round(
    run: &Run<'_>,
    routes: &TaskRoutes,
    ledger: &mut Ledger,
    record: Option<&dyn Record>,
) -> Result<Answered> {
    let number = ledger.rounds.len().try_into().unwrap_or(u32::MAX);
    let Some(LedgerRound { calls, states }) =
        ledger.rounds.last_mut().filter(|round| !round.is_finished())
    else {
        return Ok(Answered::Fully);
    };
    let on_defer = if record.is_some() { OnDefer::Store } else { OnDefer::Fail };
    let round = Round { number, calls, run: run.context, on_defer };
    let writer = Writer {
        run,
        routes,
        round,
        record,
        states: Mutex::new(states),
        has_started_a_handler: false.into(),
        ended_task: SetOnce::new(),
    };
    // Once a handler has started, leaving the round for the resume would repeat it.
    let detached_in_time = async {
        let error = run.context.detached().await;
        if writer.has_started_a_handler.load(Ordering::Relaxed) { pending().await } else { error }
    };
    tokio::select! {
        biased;
        error = detached_in_time => Err(error),
        outcome = run.tools.answer(round, &writer) => outcome.map(|()| Answered::Fully),
        task = writer.ended_task.wait() => Ok(Answered::TaskEnded(task.clone())),
    }
}

impl Writer<'_> {
    async fn set(&self, index: usize, state: CallState, deferral: Option<&Deferral>) -> Result<()> {
        let Round { number: round, calls, .. } = self.round;
        let commit = self.record.map(|record| {
            record.write(Entry::Call { round, calls, index, state: &state, deferral })
        });
        if let Some(entry) =
            self.states.lock().unwrap_or_else(PoisonError::into_inner).get_mut(index)
        {
            *entry = state;
        }
        match commit {
            Some(commit) => commit.await,
            None => Ok(()),
        }
    }
}

impl RoundLedger for Writer<'_> {
    fn state(&self, index: usize) -> CallState {
        let states = self.states.lock().unwrap_or_else(PoisonError::into_inner);
        states.get(index).cloned().unwrap_or(CallState::Waiting)
    }

    fn idempotency_key(&self, index: usize) -> String {
        match self.record {
            Some(record) => idempotency_key(record.id(), self.round.number, index),
            None => idempotency_key(self.run.context.id, self.round.number, index),
        }
    }

    async fn start(&self, index: usize, guard_time: Duration) -> Result<()> {
        if guard_time > self.run.options.poll_interval {
            // Boxed, so that this rare path adds nothing to the size of every call's future.
            let task = Box::pin(self.run.read(self.routes)).await?;
            if task.status.is_terminal() {
                let _ = self.ended_task.set(Box::new(task));
            }
        }
        if self.ended_task.initialized() {
            // `answer_round` takes the task, and drops this call.
            return pending().await;
        }
        self.has_started_a_handler.store(true, Ordering::Relaxed);
        self.set(index, CallState::Started, None).await
    }

    async fn finish(
        &self,
        index: usize,
        output: &ToolOutput,
        deferral: Option<&Deferral>,
    ) -> Result<()> {
        self.set(index, CallState::Finished(output.clone()), deferral).await
    }
}
