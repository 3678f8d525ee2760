//! Reports one call to the listener and to `tracing`, however it ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tracing::Span;

use crate::context::{Event, RunContext, ToolOutcome, telemetry};
use crate::task::{ToolCall, ToolOutput};

/// Reports the call as abandoned if it is dropped unfinished.
pub(super) struct CallReport<'a> {
    run: &'a RunContext,
    call: &'a ToolCall,
    round: u32,
    /// Taken when the end is reported.
    started: Option<Instant>,
    has_started_handler: AtomicBool,
    has_ended_handler: bool,
    pub(super) span: Span,
}

impl<'a> CallReport<'a> {
    pub(super) fn start(run: &'a RunContext, call: &'a ToolCall, round: u32) -> Self {
        let span = telemetry::tool_span(call);
        run.emit(|origin| Event::ToolStarted { origin, call: call.clone(), round });
        Self {
            run,
            call,
            round,
            started: Some(Instant::now()),
            has_started_handler: false.into(),
            has_ended_handler: false,
            span,
        }
    }

    pub(super) fn note_handler_started(&self) {
        self.has_started_handler.store(true, Ordering::Relaxed);
        self.run.begin_call();
    }

    pub(super) fn has_started_handler(&self) -> bool {
        self.has_started_handler.load(Ordering::Relaxed)
    }

    pub(super) fn note_handler_ended(&mut self) {
        self.has_ended_handler = true;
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
        if *self.has_started_handler.get_mut() {
            if !self.has_ended_handler {
                self.run.progress().unfinished_calls.push(self.call.clone());
            }
            self.run.end_call();
        }
        self.finish(ToolOutcome::Abandoned, None);
    }
}
