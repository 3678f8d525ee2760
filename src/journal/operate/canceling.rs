//! Cancels runs by their keys, and the runs that were abandoned.

use futures_util::future::join_all;
use tokio::time::timeout;

use super::revocation::TaskToCancel;
use super::stored_run::StoredRun;
use crate::client::Client;
use crate::context::RunContext;
#[cfg(doc)]
use crate::error::ErrorKind;
use crate::error::{Cleanup, Result};
use crate::journal::database::unusable;
use crate::journal::lease::Reclaimer;
use crate::run::RunOptions;

/// Few enough that the requests of other runs do not wait long behind them.
const KEYS_AT_ONCE: usize = 16;

impl Client {
    /// Cancels the run with this key, from any process and in any state, and returns its record. A second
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
        cancel_revoked_tasks(&self.reclaimer()?, task).await;
        self.journal()?.find_runs(key).await?.pop().ok_or_else(|| {
            unusable("the key was forgotten as it was canceled; cancel it again")
                .with_retry_advice(Some(true))
        })
    }

    /// Does what [`cancel_run`](Self::cancel_run) does for every key that starts with exactly `prefix` and
    /// has a record or waits for a slot, and returns the record of each, in the order of their keys. It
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
        cancel_revoked_tasks(&self.reclaimer()?, tasks).await;
        outcome.and(denied)?;
        keys.sort();
        let mut runs = Vec::new();
        for key in &keys {
            runs.extend(journal.find_runs(key).await?.pop());
        }
        Ok(runs)
    }

    /// Ends the abandoned runs in the journal's account, cancels their tasks, and returns how many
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
        let outcomes = join_all(self.reclaimer()?.reclaim_all().await?).await;
        outcomes.into_iter().map(|has_ended| has_ended.map(usize::from)).sum()
    }

    /// One that cancels as a run with the default options would.
    fn reclaimer(&self) -> Result<Reclaimer> {
        Ok(self.journal_leases()?.reclaimer(RunOptions::new().cleanup_settings()))
    }
}

/// Waits a while for the cancels, which then go on in the background.
async fn cancel_revoked_tasks(
    reclaimer: &Reclaimer,
    tasks: impl IntoIterator<Item = TaskToCancel>,
) {
    let spawn =
        |task| reclaimer.client.cleanups().spawn(cancel_revoked_task(reclaimer.clone(), task));
    let cancels: Vec<_> = tasks.into_iter().map(spawn).collect();
    let _ = timeout(reclaimer.settings.timeout, join_all(cancels)).await;
}

/// If this fails, the journal keeps the cancel as owed.
async fn cancel_revoked_task(reclaimer: Reclaimer, task: TaskToCancel) -> Result<()> {
    let Reclaimer { client, watcher, settings } = &reclaimer;
    let reason = "the client cancelled the run";
    match client
        .cancel_and_confirm(&task.task_uuid, reason, &RunContext::default(), *settings)
        .await
    {
        Ok(outcome) => {
            watcher.journal.settle_cancel(&task, outcome.cleanup() == Cleanup::Confirmed).await
        }
        // A reclaim ends the run if its cancel has been refused for too long.
        Err(error) if error.is_refusal() => reclaimer.reclaim(&task.id).await.map(drop),
        Err(error) => Err(error),
    }
}
