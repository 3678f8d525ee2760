//! Reports one call to the listener and to `tracing`, however it ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tracing::Span;

use crate::event::{Event, ToolOutcome};
use crate::run_context::RunContext;
use crate::task::{ToolCall, ToolOutput};
use crate::telemetry;

/// Reports the call as abandoned if it is dropped unfinished.
pub(super) struct CallReport<'a> {
    run: &'a RunContext,
    call: &'a ToolCall,
    round: u32,
    /// Taken when the end is reported.
    started: Option<Instant>,
    is_in_handler: AtomicBool,
    pub(super) span: Span,
}

impl<'a> CallReport<'a> {
    pub(super) fn start(run: &'a RunContext, call: &'a ToolCall, round: u32) -> Self {
        let span = telemetry::tool_span(call);
        run.emit(|origin| Event::ToolStarted { origin, call: call.clone(), round });
        Self { run, call, round, started: Some(Instant::now()), is_in_handler: false.into(), span }
    }

    pub(super) fn note_handler_started(&self) {
        self.is_in_handler.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_handler_ended(&self) {
        self.is_in_handler.store(false, Ordering::Relaxed);
    }

    pub(super) fn finish(&mut self, outcome: ToolOutcome, output: Option<&ToolOutput>) {
        let Some(started) = self.started.take() else {
            return;
        };
        telemetry::record_tool_outcome(&self.span, outcome);
        self.run.emit(|origin| Event::ToolFinished {
            origin,
            call: self.call.clone(),
            round: self.round,
            outcome,
            output: output.cloned(),
            elapsed: started.elapsed(),
        });
    }
}

impl Drop for CallReport<'_> {
    fn drop(&mut self) {
        if *self.is_in_handler.get_mut() {
            self.run.progress().unfinished_calls.push(self.call.clone());
        }
        self.finish(ToolOutcome::Abandoned, None);
    }
}
