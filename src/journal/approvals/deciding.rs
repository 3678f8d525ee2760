//! Approves or denies a deferred call.

use super::lease::DeferredLease;
use crate::client::Client;
use crate::context::{RunContext, current_runtime};
use crate::error::{Error, ErrorKind, Result};
use crate::run::RunOptions;
use crate::task::ToolOutput;
use crate::tool::{Dispatcher, Round, Stage};

impl Client {
    /// Runs a [deferred call](crate::journal::Journal::deferred_calls) with the tools and state in
    /// `options`, and returns its output. It makes no request to the service, and takes no slot.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// The handler runs at most once, however many processes approve: the others wait, and get the
    /// stored output. Validation and guards run again first, since the world may have changed. A
    /// `defer` then counts as `allow`, and a guard's refusal is the call's output.
    ///
    /// # Errors
    ///
    /// - [`AlreadyDecided`](ErrorKind::AlreadyDecided) if the call was denied.
    /// - [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) if the call is in doubt, as after a timeout. It then
    ///   has no output, and the next approval runs it only if the tool is idempotent or
    ///   [reconciles](crate::Tool::reconcile) it.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) for an unknown id, or a client with no journal. Also if the
    ///   arguments no longer fit the tool, as after a field was renamed. The call then stays undecided.
    /// - [`Erased`](ErrorKind::Erased) if the call is in doubt, and its data was erased.
    /// - The errors that a call has in [`run_task`](Self::run_task). If its handler has not started,
    ///   the call is still undecided. A fault is an error even with `report_faults_to_model`,
    ///   and `on_missing_tool` answers only a call that was on its way there.
    pub async fn approve_call(
        &self,
        id: impl AsRef<str>,
        options: RunOptions,
    ) -> Result<ToolOutput> {
        let watcher = &self.journal_leases()?.watcher;
        let context = options.new_context();
        let tools = Dispatcher::new(&options.shared, &[])?;
        current_runtime()?;
        let mut lease = DeferredLease::new(watcher, id.as_ref(), &context, self.cleanups());
        let outcome = answer(&mut lease, &tools, &context).await;
        lease.release(options.cleanup_settings().timeout).await;
        outcome.map_err(|error| error.with_report(context.reporter.report()))
    }

    /// Decides that a deferred call never runs. Denying it again does nothing.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// # Errors
    ///
    /// [`AlreadyDecided`](ErrorKind::AlreadyDecided) if an approval has started the call's
    /// handler, and [`InvalidInput`](ErrorKind::InvalidInput) for an unknown id, or a client with no journal.
    pub async fn deny_call(&self, id: impl AsRef<str>) -> Result<()> {
        self.journal()?.deny(id.as_ref(), None).await
    }

    /// As [`deny_call`](Self::deny_call), and stores the reason with the call. The first reason stands.
    ///
    /// Needs the feature `sqlite` or `postgres`.
    ///
    /// # Errors
    ///
    /// As [`deny_call`](Self::deny_call).
    pub async fn deny_call_with_reason(
        &self,
        id: impl AsRef<str>,
        reason: impl AsRef<str>,
    ) -> Result<()> {
        self.journal()?.deny(id.as_ref(), Some(reason.as_ref())).await
    }
}

/// Answers the call as a round of its own. The ledger has the output already if it has run before.
async fn answer(
    lease: &mut DeferredLease,
    tools: &Dispatcher<'_>,
    context: &RunContext,
) -> Result<ToolOutput> {
    let (round, is_for_fallback) = context.while_waiting(lease.acquire()).await??;
    // Otherwise "there is no such tool" or "invalid arguments" could be stored as the call's output, for good.
    for record in round.records.iter().filter(|record| record.stage == Stage::Waiting) {
        tools.check_has_handler(&record.call, is_for_fallback)?;
        if let Some(problem) = tools.problem_with(&record.call).await? {
            return Err(Error::invalid_input(format!(
                "the call no longer fits its tool, and stays undecided; deny it, or approve it with a tool that takes it: {problem}"
            )));
        }
    }
    let mut ledger = tools.take_over(vec![round], context, lease);
    let round = Round::new(tools, context, lease, &mut ledger, None);
    let answered = context.until_stopped(round.answer()).await;
    match (answered, ledger.latest.results().pop()) {
        (Ok(_), Some(result)) => Ok(result.output),
        // The stop came too late: the output is stored, or on its way.
        (Err(error), Some(result)) if error.is_stop() => Ok(result.output),
        (Err(error), _) => Err(error.with_unfinished_calls(ledger.unfinished_calls())),
        (Ok(_), None) => Err(Error::new(ErrorKind::TakenOver {})),
    }
}
