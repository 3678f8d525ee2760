//! The jobs whose transactions are made to fail.

use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::testing::FakeService;
use aist_client::{
    CancellationToken, Client, Resolution, Result, RunOptions, TaskRequest, ToolCall, Verdict,
    text_input,
};
use tokio::time::timeout;

use super::case::Case;
use crate::journal::store::{drop_in_approval, eventually, two_rounds};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
pub(super) enum Scenario {
    Run,
    FailingRun,
    /// Of a run whose first round has its result.
    Takeover,
    TakeoverOfCreate,
    /// A new run needs the slot of an abandoned one.
    Reclaim,
    Deferral,
    Approval,
    Denial,
    /// Of a run with no owner, which has a deferred call.
    Cancel,
    Reconciliation,
    /// A person finds that a call did not happen, and the run goes on.
    Resolution,
    ResolutionOfApproval,
    Erasure,
}

impl Scenario {
    /// What the first worker and then the fresh one are told when nothing goes wrong.
    pub(super) fn endings(self) -> [&'static str; 2] {
        match self {
            Self::Run
            | Self::Takeover
            | Self::Reclaim
            | Self::Deferral
            | Self::Reconciliation
            | Self::Resolution => ["done"; 2],
            Self::Cancel => ["Cancelled"; 2],
            Self::Erasure => ["Erased"; 2],
            Self::FailingRun => ["Handler"; 2],
            Self::TakeoverOfCreate => ["CreateLost", "done"],
            Self::Approval | Self::ResolutionOfApproval => ["1"; 2],
            Self::Denial => ["denied"; 2],
        }
    }

    pub(super) fn uses_the_journal_itself(self) -> bool {
        matches!(self, Self::Resolution | Self::ResolutionOfApproval | Self::Erasure)
    }

    pub(super) async fn prepare(self, case: &mut Case) {
        let earlier = case.worker(case.journal.clone()).build().unwrap();
        match self {
            Self::Run | Self::FailingRun | Self::Deferral => {}
            Self::Takeover => leave_in_second_round(&earlier, "k", case.options()).await,
            Self::TakeoverOfCreate => {
                // The record that a crash during the create leaves.
                leave_in_second_round(&earlier, "k", options().tools([work_tool().0])).await;
                let account = &case.account;
                let rewind = format!(
                    "DELETE FROM aist_journal_calls
                     WHERE run_id IN (SELECT id FROM aist_journal_runs WHERE account = '{account}');
                     UPDATE aist_journal_runs SET state = 'creating', task_uuid = NULL, owner = 'dead'
                     WHERE account = '{account}'"
                );
                case.store.execute(&rewind).await;
                case.service = FakeService::start(two_rounds()).await;
                case.service
                    .client_builder()
                    .build()
                    .unwrap()
                    .create_task(&ask("k"))
                    .await
                    .unwrap();
            }
            Self::Reclaim => {
                leave_in_second_round(&earlier, "left", case.options()).await;
                case.store.let_leases_expire().await;
            }
            Self::Cancel => leave_in_second_round(&earlier, "k", deferring_the_first(case)).await,
            Self::Reconciliation | Self::Resolution => {
                let started = CancellationToken::new();
                let stuck = options().key("k").tools([stuck_tool("work", &started)]);
                started.run_until_cancelled(earlier.run_task(ask("k"), stuck)).await;
                earlier.wait_for_cleanup().await;
            }
            Self::Approval | Self::Denial | Self::ResolutionOfApproval | Self::Erasure => {
                earlier.run_task(ask("k"), deferring_the_first(case)).await.unwrap();
                case.deferred_id = case.journal.deferred_calls().await.unwrap().remove(0).id;
            }
        }
        if matches!(self, Self::ResolutionOfApproval) {
            drop_in_approval(&earlier, &case.deferred_id).await;
        }
        let unknown = case.journal.unknown_calls().await.unwrap().pop();
        case.unknown_call = unknown.map(|call| call.idempotency_key).unwrap_or_default();
    }

    pub(super) async fn act(
        self,
        case: &Case,
        worker: &Client,
        journal: &Journal,
    ) -> Result<String> {
        let run = async |options| Ok(worker.run_task(ask("k"), options).await?.text());
        let approve = async || {
            Ok(worker.approve_call(&case.deferred_id, case.options()).await?.text().into())
        };
        let job = async {
            match self {
                Self::Run | Self::Takeover | Self::TakeoverOfCreate | Self::Reclaim => {
                    run(case.options()).await
                }
                Self::FailingRun => {
                    run(options().key("k").tools([case.tool(|_| Err("no stock".into()))])).await
                }
                Self::Deferral => run(deferring_the_first(case)).await,
                Self::Approval => approve().await,
                Self::Cancel => {
                    worker.cancel_run("k").await?;
                    run(case.options()).await
                }
                Self::Reconciliation => {
                    let effects = case.effects.clone();
                    let tool = case.tool(Ok).reconcile(move |call: ToolCall, _| {
                        let n = call.arguments["n"].to_string();
                        let has_happened = effects.entries().iter().any(|effect| effect.n == n);
                        async move {
                            Ok(if has_happened {
                                Resolution::happened(n)
                            } else {
                                Resolution::did_not_happen()
                            })
                        }
                    });
                    run(options().key("k").tools([tool])).await
                }
                Self::Resolution | Self::ResolutionOfApproval => {
                    // The first worker may still be putting things back.
                    eventually(async || !case.has_live_owner().await).await;
                    journal.resolve_call(&case.unknown_call, Resolution::did_not_happen()).await?;
                    if matches!(self, Self::Resolution) {
                        run(case.options()).await
                    } else {
                        approve().await
                    }
                }
                Self::Erasure => {
                    journal.erase("k").await?;
                    run(case.options()).await
                }
                Self::Denial => worker.deny_call(&case.deferred_id).await.map(|()| "denied".into()),
            }
        };
        let outcome = timeout(Duration::from_secs(60), job).await;
        outcome.unwrap_or_else(|_| panic!("invariant 8: the job is stuck in {case:?}"))
    }
}

/// The question is the key, so that the service's tasks can be counted by key.
fn ask(key: &str) -> TaskRequest {
    TaskRequest::new(1, [text_input(key)])
}

fn deferring_the_first(case: &Case) -> RunOptions {
    case.options().guard(|call, _| async move {
        Ok(if call.arguments["n"] == 1 { Verdict::defer("later") } else { Verdict::allow() })
    })
}

async fn leave_in_second_round(client: &Client, key: &str, options: RunOptions) {
    let deploy = CancellationToken::new();
    let options = options.key(key).detach_token(deploy.clone()).guard(move |call, _| {
        let is_second = call.arguments["n"] == 2;
        let deploy = deploy.clone();
        async move {
            if is_second {
                deploy.cancel();
                std::future::pending::<()>().await;
            }
            Ok(Verdict::allow())
        }
    });
    assert_kind!(client.run_task(ask(key), options).await.unwrap_err(), Detached { .. });
}
