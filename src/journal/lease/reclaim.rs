//! Ends the runs that no process is going to finish, which frees their slots.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::changes::Change;
use super::record::{Claim, ClaimAnswer, OwedCancel};
use super::subject::{RunSubject, SubjectKind};
use crate::client::Client;
use crate::error::{Cleanup, Result};
use crate::journal::database::unusable;
use crate::journal::queue::{Reclaiming, Watcher};
use crate::lease::CleanupSettings;
use crate::task::TaskStatus;

#[derive(Clone)]
pub(in crate::journal) struct Reclaimer {
    /// Sends the requests. It has no journal of its own.
    pub(in crate::journal) client: Client,
    pub(in crate::journal) watcher: Arc<Watcher>,
    pub(in crate::journal) settings: CleanupSettings,
}

impl Reclaimer {
    /// Starts to end the run `id`, and goes on with that even if the future is dropped. Returns `false` if
    /// the run is no longer abandoned.
    pub(in crate::journal) fn reclaim(&self, id: &str) -> BoxFuture<'static, Result<bool>> {
        let reclaiming = Reclaiming::new(&self.watcher, id);
        let subject = RunSubject::with_id(SubjectKind::Abandoned, id.into());
        let claim = Claim::new(&self.watcher, subject, &Arc::default());
        let keep_alive = claim.status().keep_alive();
        let reclaimer = self.clone();
        let ended = self.client.cleanups().spawn(async move {
            let _reclaiming = reclaiming;
            tokio::select! {
                has_ended = Box::pin(reclaimer.end_abandoned(claim)) => has_ended,
                () = keep_alive => Ok(false),
            }
        });
        Box::pin(async {
            ended.await.map_err(|error| {
                let problem =
                    unusable("the runtime shut down during a cancel, which is still owed");
                problem.caused_by(error).with_retry_advice(Some(true))
            })?
        })
    }

    /// Starts a [`reclaim`](Self::reclaim) of each abandoned run.
    pub(in crate::journal) async fn reclaim_all(
        self,
    ) -> Result<Vec<BoxFuture<'static, Result<bool>>>> {
        let ids = self.watcher.abandoned_runs().await?;
        Ok(ids.iter().map(|id| self.reclaim(id)).collect())
    }

    async fn end_abandoned(&self, mut claim: Claim) -> Result<bool> {
        let grant = match claim.try_to_own().await {
            Ok(ClaimAnswer::Granted(grant)) => grant,
            not_granted => {
                let _ = claim.end(Change::Withdrawn).await;
                return not_granted.map(|_| false);
            }
        };
        let Some(uuid) = grant.task_uuid else {
            let _ = claim.end(Change::CreateLost).await;
            return Ok(true);
        };
        let ended = self.end_task(&claim, &uuid).await;
        ended.map(|()| true).map_err(|error| error.about_task(&uuid).with_cleanup(Cleanup::Failed))
    }

    async fn end_task(&self, claim: &Claim, uuid: &str) -> Result<()> {
        // A task that finished in the meantime was paid for, so its answer is kept for its key.
        if let Ok(task) = self.client.get_task(uuid).await
            && task.status.is_terminal()
            && (claim.owed_cancel == OwedCancel::None || task.status != TaskStatus::CANCELED)
        {
            return claim.end(Change::Finished(&task)).await;
        }
        if !claim.owe_cancel().await? {
            return Ok(());
        }
        let reason = "the client abandoned the run";
        let outcome = self
            .client
            .cancel_and_confirm(uuid, reason, &claim.status().context, self.settings)
            .await;
        let change = match (&outcome, claim.owed_cancel) {
            (Ok(outcome), _) => Change::Failed(outcome.cleanup()),
            (Err(error), OwedCancel::Overdue) if error.is_refusal() => {
                return claim.end(Change::Failed(Cleanup::Failed)).await;
            }
            // The cancel is owed from now on, and is left for another process.
            (Err(_), OwedCancel::None) => Change::Released,
            // A failed retry must not restart the `abandon_after` timer.
            (Err(_), _) => Change::Withdrawn,
        };
        let _ = claim.end(change).await;
        outcome.map(drop)
    }
}
