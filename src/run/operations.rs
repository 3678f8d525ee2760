//! What an operator does to the runs and the deferred calls of a journal.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::cancel::{Fate, cancel_and_confirm, is_refusal};
use super::guard::RunGuard;
use super::options::RunOptions;
use super::owned_run::OwnedRun;
use super::reclaim::{reclaim, reclaim_all};
use super::setup::Run;
use super::start::{Start, start};
use crate::client::Client;
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::journal::{StoredRun, TaskToCancel};
use crate::lease::Subject;
use crate::task::ToolOutput;
use crate::tool::{Ledger, Round, Stage};

/// Few enough that the requests of other runs do not wait long behind them.
const KEYS_AT_ONCE: usize = 16;

impl Client {
    /// Cancels the run with this key, from any process and in any state, and gives its record. A second
    /// call is harmless.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// Once it has returned:
    ///
    /// - No further handler of the key starts, and its undecided deferred calls are denied. A handler that
    ///   had started may finish, and its result is stored.
    /// - The task is canceled and its slot is free. If the service did not confirm that within 5 s, or the
    ///   create is still under way, the state is [`Canceling`](crate::journal::RunState::Canceling): the
    ///   cancel is owed, and the owner or whoever needs the slot makes up for it.
    /// - The owner, all who wait, and every later use of the key get [`Cancelled`](ErrorKind::Cancelled),
    ///   even if no process has seen the key yet.
    ///
    /// A run that had ended keeps its outcome, and only its deferred calls are denied. A typed run is not
    /// asked again.
    ///
    /// # Errors
    ///
    /// [`Journal`](ErrorKind::Journal) if the database fails, and [`InvalidInput`](ErrorKind::InvalidInput)
    /// for a key that no run can have, or a client with no journal.
    pub async fn cancel_run(&self, key: impl AsRef<str>) -> Result<StoredRun> {
        let key = key.as_ref();
        let task = self.journal()?.revoke(key).await?;
        self.cancel_revoked_tasks(task).await;
        self.journal()?.find_runs(key).await?.pop().ok_or_else(|| {
            Error::invalid_input("the key was forgotten as it was canceled; cancel it again")
        })
    }

    /// Does what [`cancel_run`](Self::cancel_run) does for every key that starts with exactly `prefix` and
    /// has a record or waits for a slot, and gives the record of each, in the order of their keys. It
    /// also denies the prefix's undecided calls whose runs were pruned.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// It cannot stop a key that nobody has used yet. To spend such a key, give it to `cancel_run`. And a
    /// prefix is plain text, so `customer-7` also matches `customer-70`: end it with a separator.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for an empty prefix, or a client with no journal.
    /// [`Journal`](ErrorKind::Journal) if the database fails, after all keys were tried. Call it again.
    pub async fn cancel_runs(&self, prefix: impl AsRef<str>) -> Result<Vec<StoredRun>> {
        let journal = self.journal()?;
        let prefix = prefix.as_ref();
        let mut keys = journal.keys_with_prefix(prefix).await?;
        // Every key is stopped before any task is canceled, since that frees a slot for a queued one.
        let mut tasks = Vec::new();
        let mut outcome = Ok(());
        for some in keys.chunks(KEYS_AT_ONCE) {
            for revoked in join_all(some.iter().map(|key| journal.revoke(key))).await {
                match revoked {
                    Ok(task) => tasks.extend(task),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
        }
        let denied = journal.revoke_deferred_calls(prefix).await;
        self.cancel_revoked_tasks(tasks).await;
        outcome.and(denied)?;
        keys.sort();
        let mut runs = Vec::new();
        for key in &keys {
            runs.extend(journal.find_runs(key).await?.pop());
        }
        Ok(runs)
    }

    /// Waits a while for the cancels, which then go on in the background.
    async fn cancel_revoked_tasks(&self, tasks: impl IntoIterator<Item = TaskToCancel>) {
        let options = Arc::new(RunOptions::new());
        let spawn = |task| {
            self.cleanups().spawn(self.clone().cancel_revoked_task(task, Arc::clone(&options)))
        };
        let cancels: Vec<_> = tasks.into_iter().map(spawn).collect();
        let _ = timeout(options.cleanup_timeout, join_all(cancels)).await;
    }

    /// If this fails, the journal keeps the cancel as owed.
    async fn cancel_revoked_task(self, task: TaskToCancel, options: Arc<RunOptions>) -> Result<()> {
        let context = RunContext::default();
        let reason = "the client cancelled the run";
        match cancel_and_confirm(&self, &context, &options, &task.task_uuid, reason).await {
            Ok(fate) => self.journal()?.settle_cancel(&task, matches!(fate, Fate::Canceled)).await,
            // A reclaim ends the run if its cancel has been refused for too long.
            Err(error) if is_refusal(&error) => reclaim(&self, &options, &task.id).await.map(drop),
            Err(error) => Err(error),
        }
    }

    /// Ends the abandoned runs in the journal's account, cancels their tasks, and gives how many
    /// there were.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// It ends the runs with no owner for [`abandon_after`](crate::journal::Journal::abandon_after),
    /// the runs with no key whose process died, and the runs whose cancel is still owed. A run that
    /// needs one of their slots does this by itself, so call it only to free them sooner.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if the client has no journal. Otherwise the first
    /// failure of the journal or of a cancel, after all runs were tried.
    pub async fn cancel_abandoned_runs(&self) -> Result<usize> {
        let _ = self.journal()?;
        let outcomes = join_all(reclaim_all(self.clone(), Arc::default()).await?).await;
        outcomes.into_iter().map(|has_ended| has_ended.map(usize::from)).sum()
    }

    /// Runs a [deferred call](crate::journal::Journal::deferred_calls) with the tools and state in
    /// `options`, and gives its output. It makes no request to the service, and takes no slot.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// The handler runs at most once, however many processes approve: the others wait, and get the
    /// stored output. Validation and guards run again first, since the world may have changed. A
    /// `defer` then counts as `allow`, and a refusal is the call's output.
    ///
    /// # Errors
    ///
    /// - [`AlreadyDecided`](ErrorKind::AlreadyDecided) if the call was denied.
    /// - [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) if the call is in doubt, as after a timeout. It then
    ///   has no output, and the next approval runs it only if the tool is idempotent or
    ///   [reconciles](crate::Tool::reconcile) it.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) for an unknown id, or a client with no journal.
    /// - [`Erased`](ErrorKind::Erased) if the call is in doubt, and its data was erased.
    /// - The errors that a call has in [`run_task`](Self::run_task). If its handler has not started,
    ///   the call is still undecided. A fault is an error even with `report_faults_to_model`,
    ///   and `on_missing_tool` answers only a call that was on its way there.
    pub async fn approve_call(
        &self,
        id: impl AsRef<str>,
        options: RunOptions,
    ) -> Result<ToolOutput> {
        let _ = self.journal()?;
        let context = options.new_context();
        let options = Arc::new(options);
        let run = Run::new(self, &options, &context, &[])?;
        let mut guard = RunGuard::new()?;
        let subject = Subject::DeferredCall(id.as_ref());
        match run.approve(guard.hold(OwnedRun::new(self, &context, &options, subject)?)).await {
            Ok(output) => {
                guard.leave().await;
                Ok(output)
            }
            Err(error) => {
                // The task that deferred the call has nothing to do with this failure.
                context.forget_task();
                Err(guard.fail(error).await.with_key_spent(false))
            }
        }
    }

    /// Decides that a deferred call never runs. Denying it again does nothing.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// # Errors
    ///
    /// [`AlreadyDecided`](ErrorKind::AlreadyDecided) if an approval has started the call's
    /// handler, and [`InvalidInput`](ErrorKind::InvalidInput) for an unknown id, or a client with no journal.
    pub async fn deny_call(&self, id: impl AsRef<str>) -> Result<()> {
        self.journal()?.deny(id.as_ref(), None).await
    }

    /// As [`deny_call`](Self::deny_call), and stores the reason with the call. The first reason stands.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// # Errors
    ///
    /// As [`deny_call`](Self::deny_call).
    pub async fn deny_call_with_reason(
        &self,
        id: impl AsRef<str>,
        reason: impl AsRef<str>,
    ) -> Result<()> {
        self.journal()?.deny(id.as_ref(), Some(reason.as_ref())).await
    }
}

impl Run<'_> {
    /// Answers the call as a round of its own. The ledger has the output already if it has run before.
    async fn approve(&self, owned: &mut OwnedRun) -> Result<ToolOutput> {
        let lost = || Error::new(ErrorKind::TakenOver {});
        let Start::Owner(grant) = start(owned).await? else { return Err(lost()) };
        let mut ledger = Ledger::default();
        for round in grant.rounds {
            ledger.push(round);
        }
        // Otherwise "there is no such tool" could be stored as the call's output, for good.
        for record in ledger.latest.records.iter().filter(|record| record.stage == Stage::Waiting) {
            self.tools.check_has_handler(&record.call, grant.is_for_fallback)?;
        }
        let round = Round::new(&self.tools, self.context, &*owned.lease, &mut ledger, None);
        let answered = self.context.until_stopped(round.answer()).await;
        match (answered, ledger.latest.results().pop()) {
            (Ok(_), Some(result)) => Ok(result.output),
            // The stop came too late: the output is stored, or on its way.
            (Err(error), Some(result)) if error.is_stop() => Ok(result.output),
            (Err(error), _) => Err(error.with_unfinished_calls(ledger.unfinished_calls())),
            (Ok(_), None) => Err(lost()),
        }
    }
}
