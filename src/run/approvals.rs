//! Approves and denies deferred calls.

use std::ops::ControlFlow::{Break, Continue};
use std::slice;
use std::sync::Arc;

use tokio::time::timeout;

use super::{Run, RunOptions};
use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::task::ToolOutput;
use crate::tool::{OnDefer, Round};

impl Client {
    /// Runs a [deferred call](crate::journal::Journal::deferred_calls) with the tools and state in
    /// `options`, and gives its output. It makes no request to the service, and takes no slot.
    ///
    /// The handler runs at most once, however many processes approve: the others wait, and get the
    /// stored output. Validation and guards run again first, since the world may have changed. A
    /// `defer` then counts as `allow`, and a refusal is the call's output.
    ///
    /// # Errors
    ///
    /// - [`AlreadyDecided`](ErrorKind::AlreadyDecided) if the call was denied.
    /// - [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) if an earlier approval started the handler and
    ///   left no output, unless the tool is idempotent.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) for an unknown id, or a client with no journal.
    /// - The errors that a call has in [`run_task`](Self::run_task). If its handler has not started,
    ///   the call is still undecided.
    pub async fn approve_call(
        &self,
        id: impl AsRef<str>,
        options: RunOptions,
    ) -> Result<ToolOutput> {
        let (context, options) = (options.new_context(), Arc::new(options));
        let run = Run::new(self, &options, &context, &[])?;
        let approval = match run
            .wait(self.required_gate()?.journal.claim_deferred(id.as_ref(), &context))
            .await?
        {
            Continue(approval) => approval,
            Break(output) => return Ok(output),
        };
        let deferral = &approval.deferral;
        context.progress().task_uuid = Some(deferral.task_uuid.clone());
        let round = Round {
            number: deferral.round,
            calls: slice::from_ref(&deferral.call),
            run: &context,
            on_defer: OnDefer::Allow,
        };
        let answer = async {
            // Otherwise "there is no such tool" could be stored as the call's output, for good.
            if !approval.has_started_before {
                run.tools.check_has_handler(&deferral.call)?;
            }
            run.tools.answer(round, &approval).await
        };
        let outcome = context.until_stopped(answer).await;
        if let Some(output) = approval.output() {
            return Ok(output);
        }
        let _ = timeout(options.cleanup_timeout, approval.release()).await;
        Err(outcome.err().unwrap_or_else(|| Error::new(ErrorKind::TakenOver {})))
    }

    /// Decides that a deferred call never runs. Denying it again does nothing.
    ///
    /// # Errors
    ///
    /// [`AlreadyDecided`](ErrorKind::AlreadyDecided) if the call was approved or is being approved,
    /// and [`InvalidInput`](ErrorKind::InvalidInput) for an unknown id, or a client with no journal.
    pub async fn deny_call(&self, id: impl AsRef<str>) -> Result<()> {
        self.required_gate()?.journal.deny(id.as_ref()).await
    }
}
