//! Goes on from the calls that an earlier run has stored.

use super::dispatch::Dispatcher;
use super::ledger::{CallRecord, Ledger, LedgerRound};
use super::store::CallStore;
use super::trace::reported_call;
use crate::context::RunContext;
use crate::task::ReportedCall;

impl Ledger {
    /// The ledger after `rounds`, which are oldest first. Their calls in doubt join the run's report.
    pub(crate) fn take_over(
        rounds: Vec<LedgerRound>,
        tools: &Dispatcher<'_>,
        run_context: &RunContext,
        store: &dyn CallStore,
    ) -> Self {
        let mut ledger = Self::default();
        for mut round in rounds {
            let may_be_repeated = |record: &&mut CallRecord| {
                record.is_open() || record.stage.is_in_doubt() || record.repeat.is_some()
            };
            for record in round.records.iter_mut().filter(may_be_repeated) {
                let reading = tools.read(&record.call);
                record.forms = Some(tools.forms_of(record, &reading));
                if record.stage.is_in_doubt() {
                    let call =
                        reported_call(run_context.reporter.next_number(), record, &reading, store);
                    run_context.reporter.add_call(ReportedCall { is_in_doubt: true, ..call });
                }
            }
            ledger.push(round);
        }
        ledger
    }
}
