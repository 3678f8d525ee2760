//! Gives one process at a time the right to run a deferred call, and is that call's ledger.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::Journal;
use super::claim::{Claim, Claimant, Taken};
use super::database::{Access, Json, Transaction, sql};
use super::deferred::{Row, State, find};
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::{CallState, Deferral};
use crate::run_context::RunContext;
use crate::task::ToolOutput;
use crate::tool::RoundLedger;

const RIVAL_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// The call counts as approved from the first write. If none comes, it stays undecided.
pub(crate) struct Approval {
    claim: Claim,
    pub(crate) deferral: Deferral,
    /// An earlier approval started the handler, and left no output.
    pub(crate) has_started_before: bool,
    stored_output: OnceLock<ToolOutput>,
}

impl Journal {
    /// Waits until this process may run the call, or another has stored its output.
    pub(crate) async fn claim_deferred(
        &self,
        id: &str,
        run: &Arc<RunContext>,
    ) -> Result<ControlFlow<ToolOutput, Approval>> {
        loop {
            let input =
                (Claimant::new("aist_journal_deferred", self, Arc::downgrade(run)), id.to_owned());
            let attempt = |journal: Self| async move {
                let (taken, row) = journal
                    .transact_here(Access::Write, &input, |transaction, (claimant, id)| {
                        Box::pin(take(transaction, claimant, id))
                    })
                    .await?;
                Ok((taken.map(|taken| input.0.into_claim(taken)), row))
            };
            match self.spawn(attempt).await? {
                (_, Row { output: Some(Json(output)), .. }) => return Ok(Break(output)),
                (_, Row { state: State::Denied, .. }) => {
                    return Err(Error::new(ErrorKind::AlreadyDecided { was_approved: false }));
                }
                (Some(claim), Row { state, details: Json(details), .. }) => {
                    let has_started_before = state == State::Started;
                    return Ok(Continue(Approval {
                        claim,
                        deferral: details.deferral,
                        has_started_before,
                        stored_output: OnceLock::new(),
                    }));
                }
                (None, _) => sleep(RIVAL_CHECK_INTERVAL).await,
            }
        }
    }
}

async fn take(
    transaction: &mut Transaction,
    claimant: &Claimant,
    id: &str,
) -> Result<(Option<Taken>, Row)> {
    let taken = claimant.take(transaction, id, "state IN ('undecided', 'started')").await?;
    // For another account's call this fails, and so undoes the taking.
    Ok((taken, find(transaction, &claimant.journal.account, id).await?))
}

impl Approval {
    /// The output, once it is stored.
    pub(crate) fn output(&self) -> Option<ToolOutput> {
        self.stored_output.get().cloned()
    }

    /// Leaves a call that has no output to the next approval or denial.
    pub(crate) async fn release(self) -> Result<()> {
        self.claim.write_last(Vec::new()).await
    }
}

impl RoundLedger for Approval {
    fn state(&self, _: usize) -> CallState {
        if self.has_started_before { CallState::Started } else { CallState::Waiting }
    }

    fn idempotency_key(&self, _: usize) -> String {
        self.deferral.idempotency_key.clone()
    }

    async fn start(&self, _: usize, _: Duration) -> Result<()> {
        self.claim
            .write(vec![sql!(
                "UPDATE aist_journal_deferred SET state = 'started' WHERE id = $1",
                &self.claim.taken.id
            )])
            .await
    }

    async fn finish(&self, _: usize, output: &ToolOutput, _: Option<&Deferral>) -> Result<()> {
        let store = sql!(
            "UPDATE aist_journal_deferred SET state = 'finished', output = $2 WHERE id = $1",
            &self.claim.taken.id,
            json!(output)
        );
        self.claim.write_last(vec![store]).await?;
        let _ = self.stored_output.set(output.clone());
        Ok(())
    }
}
