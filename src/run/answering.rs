//! Answers the latest round of a run, and keeps its ledger and its lease up to date.

use std::future::pending;
use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::SetOnce;

use super::owned_run::OwnedRun;
use super::setup::Run;
use crate::client::TaskRoutes;
use crate::error::Result;
use crate::lease::{CallChange, CallResult, CallState, Entry, Lease, Ledger, LedgerRound};
use crate::recovery::locked;
use crate::task::{Task, ToolCall};
use crate::tool::{Round, RoundLedger};

pub(super) enum Answered {
    /// Every call has its output, and the last of them was stored just now.
    Now,
    /// Every call had its output already.
    Earlier,
    /// The task ended while a guard waited.
    TaskEnded(Box<Task>),
}

/// Writes each change of a round's calls to the ledger and to the lease.
struct RoundWriter<'a> {
    run: &'a Run<'a>,
    /// `None` for an approved call, which has no task to wait on.
    routes: Option<&'a TaskRoutes>,
    round: Round<'a>,
    lease: &'a dyn Lease,
    states: Mutex<&'a mut [CallState]>,
    uncertain_calls: Mutex<Vec<ToolCall>>,
    has_started_a_handler: AtomicBool,
    ended_task: SetOnce<Box<Task>>,
}

/// Takes a call's "started" back when it is dropped. Otherwise a run that stops just before a
/// handler would leave an unknown outcome for a call that surely did not run.
struct UndoStart<'a, 'run>(&'a RoundWriter<'run>, usize);

pub(super) async fn answer_round(
    run: &Run<'_>,
    routes: Option<&TaskRoutes>,
    owned: &mut OwnedRun,
    ledger: &mut Ledger,
) -> Result<Answered> {
    let Some(LedgerRound { number, calls, states }) =
        ledger.rounds.last_mut().filter(|round| !round.is_finished())
    else {
        return Ok(Answered::Earlier);
    };
    let uncertain_calls = if owned.is_keyed { &ledger.uncertain_calls[..] } else { &[] };
    let round = Round {
        number: *number,
        calls,
        run: run.context,
        on_defer: owned.on_defer,
        uncertain_calls,
    };
    let writer = RoundWriter {
        run,
        routes,
        round,
        lease: &*owned.lease,
        states: Mutex::new(states),
        uncertain_calls: Mutex::default(),
        has_started_a_handler: false.into(),
        ended_task: SetOnce::new(),
    };
    // A detach ends the round only before any handler has started. After that, the process that
    // resumes the task could run the handler again.
    let detached_in_time = async {
        let error = run.context.detached().await;
        if writer.has_started_a_handler.load(Ordering::Relaxed) { pending().await } else { error }
    };
    let answered = tokio::select! {
        biased;
        error = detached_in_time => Err(error),
        outcome = run.tools.answer(round, &writer) => outcome.map(|()| Answered::Now),
        task = writer.ended_task.wait() => Ok(Answered::TaskEnded(task.clone())),
    };
    let newly_uncertain = mem::take(&mut *locked(&writer.uncertain_calls));
    ledger.uncertain_calls.extend(newly_uncertain);
    answered
}

impl RoundWriter<'_> {
    fn write(&self, index: usize, change: CallChange<'_>) -> BoxFuture<'static, Result<()>> {
        let state = match change {
            CallChange::Started => CallState::Started,
            CallChange::NeverStarted => CallState::Waiting,
            CallChange::Finished(result) => CallState::Finished(result.output.clone()),
        };
        if let Some(entry) = locked(&self.states).get_mut(index) {
            *entry = state;
        }
        let Round { number: round, calls, .. } = self.round;
        self.lease.write(Entry::Call { round, calls, index, change })
    }
}

impl RoundLedger for RoundWriter<'_> {
    fn state(&self, index: usize) -> CallState {
        locked(&self.states).get(index).cloned().unwrap_or(CallState::Waiting)
    }

    fn idempotency_key(&self, index: usize) -> String {
        self.lease.idempotency_key(self.round.number, index)
    }

    async fn start(&self, index: usize, guard_time: Duration) -> Result<()> {
        if let Some(routes) = self.routes
            && guard_time > self.run.options.poll_interval
        {
            // Boxed, so that this rare path adds nothing to the size of every call's future.
            let task = Box::pin(self.run.read(routes)).await?;
            if task.status.is_terminal() {
                // If that was `cancel_run`, the calls that are under way may still finish.
                self.lease.write(Entry::OwnerCheck).await?;
                self.run.context.check()?;
                let _ = self.ended_task.set(Box::new(task));
            }
        }
        if self.ended_task.initialized() {
            // `answer_round` takes the task, and drops this call.
            return pending().await;
        }
        self.has_started_a_handler.store(true, Ordering::Relaxed);
        // A start that an earlier owner made must stay.
        let undo = (self.state(index) == CallState::Waiting).then(|| UndoStart(self, index));
        self.write(index, CallChange::Started).await?;
        self.run.context.check()?;
        mem::forget(undo);
        Ok(())
    }

    async fn finish(&self, index: usize, result: &CallResult) -> Result<()> {
        if result.is_uncertain {
            locked(&self.uncertain_calls).extend(self.round.calls.get(index).cloned());
        }
        self.write(index, CallChange::Finished(result)).await
    }
}

impl Drop for UndoStart<'_, '_> {
    fn drop(&mut self) {
        drop(self.0.write(self.1, CallChange::NeverStarted));
    }
}
