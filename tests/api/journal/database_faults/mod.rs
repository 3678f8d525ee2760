//! Every transaction of a run, a takeover, a reclaim and an approval goes wrong in every way. A fresh
//! worker then carries on, and all eight invariants hold.

mod case;
mod history;
mod invariants;
mod scenario;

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
}

async fn try_every_fault(store: &Store, scenario: Scenario) {
    let mut mishaps = vec![Mishap::Failure, Mishap::LostReply, Mishap::Held];
    if store.is_postgres() {
        mishaps.extend([Mishap::FailureThenOutage, Mishap::LostReplyThenOutage]);
    }
    history::start_recording(store).await;
    let undisturbed = play(store, scenario, Mishap::Failure, usize::MAX).await;
    assert_eq!(undisturbed.endings(), scenario.endings(), "{undisturbed:?}");
    for mishap in mishaps {
        for commit in 0.. {
            let case = play(store, scenario, mishap, commit).await;
            invariants::check(&case, &undisturbed).await;
            if case.mishap.is_none() {
                assert!(commit > 0, "no commit was seen");
                break;
            }
        }
    }
}

/// One worker meets the mishap, and a second then does the same job again.
async fn play(store: &Store, scenario: Scenario, mishap: Mishap, commit: usize) -> Case {
    let mut case = Case::new(store, format!("{mishap:?}-{commit}")).await;
    scenario.prepare(&mut case).await;
    history::take(store).await;

    let mut sabotage = Sabotage::new(store).await;
    let outlasts_retries =
        matches!(mishap, Mishap::FailureThenOutage | Mishap::LostReplyThenOutage);
    let retries = if outlasts_retries { no_retries() } else { quick_retries() };
    let worker = case.worker(sabotage.open().await).retry_policy(retries).build().unwrap();
    sabotage.plan.strike(mishap, commit);
    let outcome = tokio::select! {
        biased;
        () = sabotage.plan.struck.cancelled(), if mishap == Mishap::Held => None,
        outcome = scenario.act(&case, &worker) => Some(outcome),
    };
    case.outcomes.extend(outcome);
    sabotage.plan.released.cancel();
    worker.wait_for_cleanup().await;
    sabotage.plan.call_off();
    case.mishap = sabotage.plan.struck.is_cancelled().then_some(mishap);
    sabotage.end_outage();

    let fresh = case.worker(store.open().await).build().unwrap();
    for _ in 0..3 {
        let outcome = scenario.act(&case, &fresh).await;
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
