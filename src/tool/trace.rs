//! Tells the listener, `tracing` and the run's report of one call.

use std::time::Instant;

use tracing::Span;

use super::ledger::CallRecord;
use super::reading::Reading;
use super::store::CallStore;
use crate::context::{Event, RunContext, telemetry};
use crate::task::{ReportedCall, ToolCall};

/// A call from its start to its end.
pub(super) struct CallTrace<'a> {
    run_context: &'a RunContext,
    pub(super) number: usize,
    started: Instant,
    pub(super) span: Span,
}

impl<'a> CallTrace<'a> {
    pub(super) fn start(run_context: &'a RunContext, call: &ToolCall, round: u32) -> Self {
        let span = telemetry::tool_span(call);
        run_context.emit(|origin| Event::ToolStarted { origin, call: call.clone(), round });
        let number = run_context.reporter.next_number();
        Self { run_context, number, started: Instant::now(), span }
    }

    /// `call` is as the model made it.
    pub(super) fn finish(&self, call: &ToolCall, ended: ReportedCall) {
        telemetry::record_tool_outcome(&self.span, ended.outcome);
        self.run_context.emit(|origin| Event::ToolFinished {
            origin,
            call: call.clone(),
            tool: ended.tool.clone(),
            round: ended.round,
            outcome: ended.outcome,
            is_in_doubt: ended.is_in_doubt,
            output: ended.output.clone(),
            elapsed: self.started.elapsed(),
        });
        self.span.in_scope(|| self.run_context.reporter.add_call(ended));
    }
}

/// The report's entry for a call of which no more is known than that it was abandoned.
pub(super) fn reported_call(
    number: usize,
    record: &CallRecord,
    reading: &Reading,
    store: &dyn CallStore,
) -> ReportedCall {
    let key = store.idempotency_key(record.first_try());
    ReportedCall { number, ..ReportedCall::abandoned(&reading.call, record.position.round, key) }
}
