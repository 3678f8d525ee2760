//! Goes on from the calls that an earlier run has stored.

use super::dispatch::Dispatcher;
use super::ledger::{Ledger, LedgerRound};
use super::report::reported_call;
use super::store::CallStore;
use crate::context::RunContext;
use crate::task::ReportedCall;

impl Ledger {
    /// The ledger after `rounds`, which are oldest first. Their calls in doubt join the run's report.
    pub(crate) fn take_over(
        rounds: Vec<LedgerRound>,
        tools: &Dispatcher<'_>,
        run: &RunContext,
        store: &dyn CallStore,
    ) -> Self {
        let mut ledger = Self::default();
        for round in rounds {
            for record in &round.records {
                if record.stage.is_in_doubt() {
                    let number = run.reporter.next_number();
                    let call = reported_call(number, record, &tools.read(&record.call), store);
                    run.reporter.add_call(ReportedCall { is_in_doubt: true, ..call });
                }
            }
            ledger.push(round);
        }
        ledger
    }
}
