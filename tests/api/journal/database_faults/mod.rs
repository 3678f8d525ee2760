//! Every transaction of a run, a takeover, a reclaim, an approval and an operator's call goes wrong in
//! every way. A fresh worker then carries on, and invariants 1 to 8 hold.

mod case;
mod history;
mod invariants;
mod scenario;
mod table;

use std::future::pending;

use aist_client::journal::Journal;
use tokio::time::sleep;

use super::sabotage::{Mishap, Sabotage};
use super::store::*;
use crate::support::*;
use case::Case;
use scenario::Scenario;

/// Declares a test on both stores for each scenario.
macro_rules! scenarios {
    ($($name:ident: $scenario:ident),* $(,)?) => {
        on_both_stores!($($name),*);
        $(async fn $name(store: &Store) {
            try_every_fault(store, Scenario::$scenario).await;
        })*
    };
}

scenarios! {
    a_run: Run,
    a_run_that_fails: FailingRun,
    a_takeover: Takeover,
    a_takeover_of_a_create: TakeoverOfCreate,
    a_reclaim: Reclaim,
    a_deferral: Deferral,
    an_approval: Approval,
    a_denial: Denial,
    a_cancel: Cancel,
    a_reconciliation: Reconciliation,
    a_resolution: Resolution,
    a_resolution_of_an_approval: ResolutionOfApproval,
    an_erasure: Erasure,
}

async fn try_every_fault(store: &Store, scenario: Scenario) {
    let mut mishaps = vec![Mishap::Failure, Mishap::LostReply, Mishap::Held];
    if store.is_postgres() {
        mishaps.extend([Mishap::FailureThenOutage, Mishap::LostReplyThenOutage]);
    }
    history::start_recording(store).await;
    let sound = store.open().await;
    let undisturbed = play(store, &sound, scenario, Mishap::Failure, usize::MAX).await;
    assert_eq!(undisturbed.endings(), scenario.endings(), "{undisturbed:?}");
    for mishap in mishaps {
        for commit in 0.. {
            let case = play(store, &sound, scenario, mishap, commit).await;
            invariants::check(&case, &undisturbed).await;
            if case.mishap.is_none() {
                assert!(commit > 0, "no commit was seen");
                break;
            }
        }
    }
}

/// One worker meets the mishap, and a second then does the same job again.
async fn play(
    store: &Store,
    sound: &Journal,
    scenario: Scenario,
    mishap: Mishap,
    commit: usize,
) -> Case {
    let mut case = Case::new(store, sound, format!("{mishap:?}-{commit}")).await;
    scenario.prepare(&mut case).await;
    history::take(store).await;

    let mut sabotage = Sabotage::new(store).await;
    let outlasts_retries =
        matches!(mishap, Mishap::FailureThenOutage | Mishap::LostReplyThenOutage);
    let retries = if outlasts_retries { no_retries() } else { quick_retries() };
    let journal = sabotage.open().await.account(&case.account);
    let worker = case.worker(journal.clone()).retry_policy(retries).build().unwrap();
    sabotage.plan.strike(mishap, commit);
    // An operator's calls wait ten seconds for the database, so those are dropped a while into an outage.
    let gives_up = async {
        sabotage.plan.struck.cancelled().await;
        match mishap {
            Mishap::Held => {}
            _ if outlasts_retries && scenario.uses_the_journal_itself() => sleep(20 * TICK).await,
            _ => pending().await,
        }
    };
    let outcome = tokio::select! {
        biased;
        () = gives_up => None,
        outcome = scenario.act(&case, &worker, &journal) => Some(outcome),
    };
    case.outcomes.extend(outcome);
    sabotage.plan.released.cancel();
    worker.wait_for_cleanup().await;
    sabotage.plan.call_off();
    case.mishap = sabotage.plan.struck.is_cancelled().then_some(mishap);
    sabotage.end_outage();

    let fresh = case.worker(sound.clone()).build().unwrap();
    for _ in 0..3 {
        let outcome = scenario.act(&case, &fresh, &case.journal).await;
        let may_try_again = case::ending(&outcome) == "CreateLost";
        case.outcomes.push(outcome);
        if !may_try_again {
            break;
        }
    }
    fresh.wait_for_cleanup().await;
    case.changes = history::take(store).await;
    case
}
