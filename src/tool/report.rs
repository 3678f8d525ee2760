//! Reports one call to the listener and to `tracing`, however it ends.

use std::sync::Arc;
use std::time::Instant;

use tracing::Span;

use crate::context::{Event, RunContext, telemetry};
use crate::task::{ToolCall, ToolOutcome, ToolOutput};

/// Reports the call as abandoned if it is dropped unfinished.
pub(super) struct CallReport<'a> {
    run: &'a RunContext,
    call: Arc<ToolCall>,
    round: u32,
    /// Taken when the end is reported.
    started: Option<Instant>,
    has_started_handler: bool,
    pub(super) span: Span,
}

impl<'a> CallReport<'a> {
    pub(super) fn start(run: &'a RunContext, call: Arc<ToolCall>, round: u32) -> Self {
        let span = telemetry::tool_span(&call);
        run.emit(|origin| Event::ToolStarted { origin, call: ToolCall::clone(&call), round });
        Self { run, call, round, started: Some(Instant::now()), has_started_handler: false, span }
    }

    /// From now until this is dropped, a run that is draining waits for the call.
    pub(super) fn note_handler_started(&mut self) {
        self.has_started_handler = true;
        self.run.begin_call();
    }

    pub(super) fn finish(&mut self, outcome: ToolOutcome, output: Option<&ToolOutput>) {
        let Some(started) = self.started.take() else {
            return;
        };
        telemetry::record_tool_outcome(&self.span, outcome);
        self.run.emit(|origin| Event::ToolFinished {
            origin,
            call: ToolCall::clone(&self.call),
            round: self.round,
            outcome,
            output: output.cloned(),
            elapsed: started.elapsed(),
        });
    }
}

impl Drop for CallReport<'_> {
    fn drop(&mut self) {
        if self.has_started_handler {
            self.run.end_call();
        }
        self.finish(ToolOutcome::Abandoned, None);
    }
}
