//! Turns a run's entries into statements (invariant 2).

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::claim::Claim;
use super::database::{Access, Statement, sql};
use super::deferred;
use super::failure::Failure;
use crate::error::{Error, ErrorKind, Result};
use crate::ledger::{CallState, Entry, Record};
use crate::run_id::RunId;
use crate::task::{Task, ToolCall};

pub(super) const RUNS: &str = "aist_journal_runs";

pub(super) struct RunRecord {
    claim: Claim,
    key: Option<String>,
    /// How many rounds are known to be stored.
    stored_rounds: Arc<AtomicUsize>,
    failure: OnceLock<Failure>,
}

impl Record for RunRecord {
    fn id(&self) -> &str {
        &self.claim.taken.id
    }

    fn is_keyed(&self) -> bool {
        self.key.is_some()
    }

    fn write(&self, entry: Entry<'_>) -> BoxFuture<'static, Result<()>> {
        let id = self.id();
        let last = match entry {
            Entry::TaskCreated { uuid } => return self.write_uuid(uuid),
            Entry::Call { round, calls, index, state, deferral } => {
                // In one commit, or a crash could leave the call both to the run and to an approver.
                let mut statements = self.call_statements(round, calls, index, state);
                statements.extend(deferral.map(|deferral| {
                    deferred::insert(self.claim.journal(), id, self.key.as_deref(), deferral)
                }));
                let stored_rounds = Arc::clone(&self.stored_rounds);
                return Box::pin(
                    self.claim
                        .write(statements)
                        .map_ok(move |()| stored_rounds.store(round as usize, Ordering::Relaxed)),
                );
            }
            Entry::CancelOwed => {
                return self.claim.write(vec![sql!(
                    "UPDATE aist_journal_runs SET state = 'canceling', failure = COALESCE(failure, $2)
                     WHERE id = $1",
                    id, json!(self.failure.get())
                )]);
            }
            Entry::Finished(task) => Some(self.end(Some(task), false)),
            Entry::Failed { was_canceled } => Some(self.end(None, was_canceled)),
            Entry::Released => None,
            Entry::CreateLost if self.is_keyed() => Some(sql!(
                "UPDATE aist_journal_runs SET state = 'create_lost', ended_at = NOW_MS WHERE id = $1",
                id
            )),
            Entry::CreateLost | Entry::Discarded => {
                Some(sql!("DELETE FROM aist_journal_runs WHERE id = $1", id))
            }
        };
        self.claim.write_last(Vec::from_iter(last))
    }

    fn check_owner(&self) -> BoxFuture<'static, Result<()>> {
        self.claim.check()
    }

    fn note_failure(&self, error: &Error) {
        let _ = self.failure.set(Failure::of(error));
    }
}

impl RunRecord {
    pub(super) fn new(claim: Claim, key: Option<String>, stored_rounds: usize) -> Self {
        Self { claim, key, stored_rounds: Arc::new(stored_rounds.into()), failure: OnceLock::new() }
    }

    /// If the run was taken over during its create, its new owner knows nothing of this task. The
    /// task then gets a row of its own, which says that its cancel is owed.
    fn write_uuid(&self, uuid: &str) -> BoxFuture<'static, Result<()>> {
        let journal = self.claim.journal();
        let written = self.claim.write(vec![sql!(
            "UPDATE aist_journal_runs SET state = 'active', task_uuid = $2 WHERE id = $1",
            self.id(),
            uuid
        )]);
        let orphan = sql!(
            "INSERT INTO aist_journal_runs (id, account, turn, task_uuid, state, epoch, takeover_ms,
                 owned_until, created_at, updated_at)
             SELECT $1, $2, 0, $3, 'canceling', 0, 0, NOW_MS, NOW_MS, NOW_MS
             WHERE NOT EXISTS (SELECT 1 FROM aist_journal_runs WHERE account = $2 AND task_uuid = $3)",
            &RunId::random().to_string(), &*journal.account, uuid
        );
        journal.spawn(|journal| async move {
            let outcome = written.await;
            if outcome
                .as_ref()
                .is_err_and(|error| matches!(error.kind(), ErrorKind::TakenOver { .. }))
            {
                journal
                    .transact_here(Access::Write, &orphan, |transaction, orphan| {
                        Box::pin(transaction.execute(orphan))
                    })
                    .await?;
            }
            outcome
        })
    }

    /// A round is stored whole with the first change to one of its calls, which saves a commit.
    fn call_statements(
        &self,
        round: u32,
        calls: &[ToolCall],
        index: usize,
        state: &CallState,
    ) -> Vec<Statement> {
        let (id, number) = (self.id(), round as usize);
        let unstored =
            if self.stored_rounds.load(Ordering::Relaxed) < number { calls } else { &[] };
        let insert = |(place, call): (usize, &ToolCall)| {
            sql!(
            "INSERT INTO aist_journal_calls (run_id, round, place, tool_call) VALUES ($1, $2, $3, $4)
             ON CONFLICT DO NOTHING",
            id, round, place, json!(call)
        )
        };
        let mut statements: Vec<_> = unstored.iter().enumerate().map(insert).collect();
        statements.push(match state {
            CallState::Finished(output) => sql!(
                "UPDATE aist_journal_calls SET output = $4 WHERE run_id = $1 AND round = $2 AND place = $3",
                id, round, index, json!(output)
            ),
            CallState::Waiting | CallState::Started => sql!(
                "UPDATE aist_journal_calls SET has_started = 1
                 WHERE run_id = $1 AND round = $2 AND place = $3",
                id, round, index
            ),
        });
        statements
    }

    /// A run that has failed stays failed, even if its task then finishes.
    fn end(&self, task: Option<&Task>, was_canceled: bool) -> Statement {
        sql!(
            "UPDATE aist_journal_runs SET ended_at = NOW_MS, task = $2, was_canceled = $3,
                 state = CASE WHEN failure IS NULL THEN $4 ELSE 'failed' END
             WHERE id = $1",
            self.id(),
            json!(task),
            i64::from(was_canceled),
            if task.is_some() { "finished" } else { "failed" }
        )
    }
}
