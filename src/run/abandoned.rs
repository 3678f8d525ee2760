//! Cancels the tasks that no process is going to finish.

use super::RunOptions;
use super::cancel::{cancel_and_confirm, entry_after_cancel};
use crate::client::Client;
use crate::error::{Cleanup, Error, Result};
use crate::journal::{Gate, Grant, RunState};
use crate::ledger::Entry;
use crate::run_context::RunContext;
use crate::task::TaskStatus;

const REASON: &str = "the client abandoned the run";

impl Client {
    /// Ends the abandoned runs in the journal's account, cancels their tasks, and gives how many
    /// there were.
    ///
    /// Those are the runs with no owner for [`abandon_after`](crate::journal::Journal::abandon_after),
    /// the runs with no key whose process died, and the runs whose cancel is still owed. A run that
    /// needs one of their slots does this by itself, so call it only to free them sooner.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the client has no journal. Otherwise the
    /// first failure of the journal or of a cancel, after all runs were tried.
    pub async fn cancel_abandoned_runs(&self) -> Result<usize> {
        let gate = self.required_gate()?;
        let (options, mut outcomes) = (RunOptions::new(), Vec::new());
        for id in gate.abandoned_runs().await? {
            outcomes.push(self.cancel_abandoned_run(gate, &id, &options).await.map(usize::from));
        }
        outcomes.into_iter().sum()
    }

    pub(super) fn required_gate(&self) -> Result<&Gate> {
        self.gate().ok_or_else(|| {
            Error::invalid_input("the client has no journal; give it one with `journal`")
        })
    }

    /// `false` if another process took the run first.
    pub(super) async fn cancel_abandoned_run(
        &self,
        gate: &Gate,
        id: &str,
        options: &RunOptions,
    ) -> Result<bool> {
        let Some(grant) = gate.claim_abandoned(id).await? else { return Ok(false) };
        self.end_abandoned(grant, options).await.map(|()| true)
    }

    pub(super) async fn end_abandoned(&self, grant: Grant, options: &RunOptions) -> Result<()> {
        let (Grant { record, state, task_uuid, .. }, context) = (grant, RunContext::default());
        let Some(uuid) = task_uuid else {
            return record.write(Entry::CreateLost).await;
        };
        // A task that finished in the meantime was paid for, so its answer is kept for its key.
        if let Ok(task) = self.get_task(&uuid).await
            && task.status.is_terminal()
            && (state == RunState::Active || task.status != TaskStatus::CANCELED)
        {
            return record.write(Entry::Finished(&task)).await;
        }
        record.write(Entry::CancelOwed).await?;
        let canceled = cancel_and_confirm(self, &context, options, &uuid, REASON).await;
        record.write(entry_after_cancel(&canceled)).await?;
        canceled.map(drop).map_err(|error| error.about_task(&uuid).with_cleanup(Cleanup::Failed))
    }
}
