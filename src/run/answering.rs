//! Answers the latest round of a run, and keeps its ledger and its lease up to date.

use std::future::pending;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::SetOnce;

use super::owned_run::OwnedRun;
use super::setup::Run;
use crate::client::TaskRoutes;
use crate::error::Result;
use crate::lease::{
    CallChange, CallPosition, CallResult, CallState, Entry, History, Lease, Ledger,
};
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
    round: u32,
    lease: &'a dyn Lease,
    ledger: Mutex<&'a mut Ledger>,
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
    let Some(latest) = ledger.rounds.last().filter(|round| !round.is_finished()) else {
        return Ok(Answered::Earlier);
    };
    let number = latest.number;
    let calls = Arc::clone(&latest.calls);
    let round = Round { number, calls: &calls, run: run.context, kind: owned.round_kind };
    let writer = RoundWriter {
        run,
        routes,
        round: number,
        lease: &*owned.lease,
        ledger: Mutex::new(ledger),
        has_started_a_handler: false.into(),
        ended_task: SetOnce::new(),
    };
    // A detach ends the round only before any handler has started. After that, the process that
    // resumes the task could run the handler again.
    let detached_in_time = async {
        let error = run.context.detached().await;
        if writer.has_started_a_handler.load(Ordering::Relaxed) { pending().await } else { error }
    };
    tokio::select! {
        biased;
        error = detached_in_time => Err(error),
        outcome = run.tools.answer(round, &writer) => outcome.map(|()| Answered::Now),
        task = writer.ended_task.wait() => Ok(Answered::TaskEnded(task.clone())),
    }
}

impl RoundWriter<'_> {
    fn write(&self, index: usize, change: CallChange<'_>) -> BoxFuture<'static, Result<()>> {
        let mut ledger = locked(&self.ledger);
        if let Some(record) = ledger.record_mut(index) {
            record.apply(change);
        }
        match ledger.rounds.last() {
            Some(round) => self.lease.write(Entry::Call { round, index, change }),
            None => Box::pin(async { Ok(()) }),
        }
    }
}

impl RoundLedger for RoundWriter<'_> {
    fn state(&self, index: usize) -> CallState {
        let mut ledger = locked(&self.ledger);
        ledger.record_mut(index).map_or(CallState::Waiting, |record| record.state.clone())
    }

    fn history(&self, index: usize, is_same: impl Fn(&ToolCall) -> bool) -> History {
        let is_keyed = self.run.context.is_keyed();
        let mut ledger = locked(&self.ledger);
        match ledger.record_mut(index) {
            Some(record) if record.state == CallState::Started => History::CutShort,
            Some(record) if is_keyed && record.repeat.is_none() => {
                ledger.link_repeat(index, is_same)
            }
            _ => History::New,
        }
    }

    fn idempotency_key(&self, index: usize) -> String {
        let repeat = locked(&self.ledger).record_mut(index).and_then(|record| record.repeat);
        let own = CallPosition { round: self.round, index };
        self.lease.idempotency_key(repeat.map_or(own, |repeat| repeat.first))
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
        // A call that is in doubt from an earlier try stays so.
        let undo = (self.state(index) == CallState::Waiting).then(|| UndoStart(self, index));
        self.write(index, CallChange::Started).await?;
        self.run.context.check()?;
        mem::forget(undo);
        Ok(())
    }

    async fn take_start_back(&self, index: usize) -> Result<()> {
        self.write(index, CallChange::DidNotHappen).await
    }

    async fn finish(&self, index: usize, result: &CallResult) -> Result<()> {
        self.write(index, CallChange::Finished(result)).await
    }
}

impl Drop for UndoStart<'_, '_> {
    fn drop(&mut self) {
        drop(self.0.write(self.1, CallChange::DidNotHappen));
    }
}
