//! One round of calls: who answers each, in what order, and what a fault means.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::checked_handler::{CallAnswer, CheckedHandler, RunChecks, failure};
use super::mend::resolve_name;
use super::report::CallReport;
use super::schema::Schema;
use super::{LoopSettings, ToolContext};
use crate::context::{RunContext, ToolOutcome};
use crate::error::{Error, ErrorKind, Result};
use crate::lease::{CallResult, CallState, OnDefer};
use crate::task::{ToolCall, ToolDefinition};
use crate::text::excerpt;

/// A run's tools, checked and ready.
pub(crate) struct Dispatcher<'a> {
    settings: &'a LoopSettings,
    /// The request's own definitions, with their schemas.
    in_request: Vec<(ToolDefinition, Option<Schema>)>,
}

/// The calls of one interrupt or one reply, and what answering them needs to know of their run.
#[derive(Clone, Copy)]
pub(crate) struct Round<'a> {
    pub(crate) number: u32,
    pub(crate) calls: &'a [ToolCall],
    pub(crate) run: &'a RunContext,
    pub(crate) on_defer: OnDefer,
    /// Calls of earlier rounds that may have had their effect, and must not be made again.
    pub(crate) uncertain_calls: &'a [ToolCall],
}

/// Where a loop keeps the state of a round's calls, each of which is named by its index. An error
/// from a write ends the round.
pub(crate) trait RoundLedger: Sync {
    /// Where the call stands. It is waiting, unless an earlier process had started or finished it.
    fn state(&self, _index: usize) -> CallState {
        CallState::Waiting
    }

    fn idempotency_key(&self, index: usize) -> String;

    /// Awaited just before a handler starts, with the time that the call's guards took. It fails if
    /// the run has stopped by the time it ends.
    fn start(&self, index: usize, guard_time: Duration) -> impl Future<Output = Result<()>> + Send;

    /// Awaited as soon as a call has its output, whether or not its handler ran.
    fn finish(&self, index: usize, result: &CallResult) -> impl Future<Output = Result<()>> + Send;
}

impl<'a> Dispatcher<'a> {
    /// Finds every defect now, before anything is sent.
    pub(crate) fn new(settings: &'a LoopSettings, in_request: &[ToolDefinition]) -> Result<Self> {
        let entries = settings.tools.entries();
        let listed = entries.iter().filter_map(|entry| entry.definition.as_ref());
        check_unique(entries.iter().map(|entry| entry.name.as_str()))?;
        check_unique(in_request.iter().chain(listed).map(ToolDefinition::name))?;
        for entry in entries {
            entry.handler.check_usable(&entry.name)?;
        }
        let compile = |tool: &ToolDefinition| {
            let schema = tool.input_schema().map(|schema| Schema::compile(schema, "input"));
            let schema =
                schema.transpose().map_err(|defect| Error::invalid_tool(tool.name(), defect))?;
            Ok((tool.clone(), schema))
        };
        Ok(Self { settings, in_request: in_request.iter().map(compile).collect::<Result<_>>()? })
    }

    /// Answers the round's calls, and writes each output to `ledger`.
    pub(crate) async fn answer(&self, round: Round<'_>, ledger: &impl RoundLedger) -> Result<()> {
        let mut waiting = round
            .calls
            .iter()
            .enumerate()
            .filter(|(index, _)| !matches!(ledger.state(*index), CallState::Finished(_)));
        if !self.settings.report_faults {
            // A fault that is certain to come ends the round now, before any handler has an effect.
            for (index, call) in waiting.clone() {
                self.check_outcome_known(index, call, ledger)?;
                self.check_has_handler(call)?;
            }
        }
        if self.settings.max_concurrent_calls <= 1 {
            // The usual case, which needs none of the allocations below.
            for (index, call) in waiting {
                self.answer_one(index, call, round, ledger).await?;
            }
            return round.run.check();
        }
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < self.settings.max_concurrent_calls
                && let Some((index, call)) = waiting.next()
            {
                running.push(self.answer_one(index, call, round, ledger));
            }
            match running.next().await {
                // After `cancel_run`, the calls that are under way may still finish.
                Some(Err(_)) if round.run.is_revoked() => {}
                Some(outcome) => outcome?,
                None => return round.run.check(),
            }
        }
    }

    async fn answer_one(
        &self,
        index: usize,
        call: &ToolCall,
        round: Round<'_>,
        ledger: &impl RoundLedger,
    ) -> Result<()> {
        round.run.check()?;
        let mut report = CallReport::start(round.run, call, round.number);
        let performed = self.perform(index, call, round, ledger, &report);
        let performed = performed.instrument(report.span.clone()).await;
        report.note_handler_ended();
        let CallAnswer { outcome, mut result } = match performed {
            Ok(answer) => answer,
            Err(error) => self.answer_fault(error, &mut report)?,
        };
        if let Some(limit) = self.settings.max_result_bytes {
            result.output.cut_to(limit);
        }
        let written = ledger.finish(index, &result).await;
        report.finish(outcome, Some(&result.output));
        written
    }

    /// Turns a fault into a tool error, if the model is to be told of faults.
    fn answer_fault(&self, error: Error, report: &mut CallReport<'_>) -> Result<CallAnswer> {
        let answer = match error.kind() {
            ErrorKind::Handler { .. } if !error.is_lost_call() => {
                failure(ToolOutcome::Fault, excerpt(&error.cause_message()))
            }
            ErrorKind::Handler { .. } | ErrorKind::OutcomeUnknown { .. } => {
                let message = "the call started but left no result, so it may or may not have had its effect; do not repeat it";
                failure(ToolOutcome::Fault, message.into()).uncertain()
            }
            _ => return Err(error),
        };
        if !self.settings.report_faults {
            report.finish(ToolOutcome::Fault, None);
            return Err(error);
        }
        Ok(answer)
    }

    async fn perform(
        &self,
        index: usize,
        call: &ToolCall,
        round: Round<'_>,
        ledger: &impl RoundLedger,
        report: &CallReport<'_>,
    ) -> Result<CallAnswer> {
        self.check_outcome_known(index, call, ledger)?;
        let name = self.name_meant(call);
        let Some(handler) = self.handler_for(name) else {
            let (name, known) = (excerpt(&call.name), self.names().join(", "));
            return Ok(failure(
                ToolOutcome::UnknownTool,
                format!("there is no tool `{name}`; the tools are: {known}"),
            ));
        };
        let context = ToolContext {
            call_id: call.id.clone(),
            tool_name: name.into(),
            round: round.number,
            idempotency_key: ledger.idempotency_key(index),
            task_uuid: round.run.progress().task_uuid.clone(),
            is_approved: round.on_defer == OnDefer::Allow,
            token: CancellationToken::new(),
            state: self.settings.state.clone(),
        };
        let in_request = self.in_request.iter().find(|(tool, _)| tool.name() == name);
        let input_schema = in_request.and_then(|(_, schema)| schema.as_ref());
        let uncertain_calls = round.uncertain_calls.iter();
        let checks = RunChecks {
            input_schema,
            guards: &self.settings.guards,
            on_defer: round.on_defer,
            uncertain_calls: uncertain_calls
                .filter(|other| self.name_meant(other) == name)
                .collect(),
        };
        let before_handler = |guard_time| async move {
            round.run.check()?;
            ledger.start(index, guard_time).await?;
            report.note_handler_started();
            Ok(())
        };
        let mut may_have_run = ledger.state(index) == CallState::Started;
        if let Some(reconcile) = handler.reconcile.as_ref().filter(|_| may_have_run) {
            match Box::pin(handler.find_outcome(reconcile, call, context.clone(), &checks)).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => may_have_run = false,
                Err(cause) => {
                    return Err(self.outcome_unknown(index, call, ledger).caused_by(cause));
                }
            }
        }
        let answer = match handler.perform(call, context, checks, before_handler).await {
            Err(error) if error.is_lost_call() && round.on_defer.has_journal() => {
                return Err(self.outcome_unknown(index, call, ledger).caused_by(error));
            }
            Err(error) if error.is_lost_call() => {
                return Err(error.with_unfinished_calls(vec![call.clone()]));
            }
            outcome => outcome?,
        };
        let was_stopped =
            matches!(answer.outcome, ToolOutcome::Refused | ToolOutcome::InvalidArguments);
        if may_have_run && was_stopped {
            let why = answer.result.output.text();
            let message =
                format!("an earlier try may have had its effect, and it was not run again: {why}");
            return Ok(failure(answer.outcome, message).uncertain());
        }
        Ok(answer)
    }

    /// The name of the tool that `call` means, despite its spelling. If none fits, the name as
    /// written.
    fn name_meant<'b>(&'b self, call: &'b ToolCall) -> &'b str {
        let handled = self.settings.tools.entries().iter().map(|entry| entry.name.as_str());
        let known = handled.chain(self.in_request.iter().map(|(tool, _)| tool.name()));
        resolve_name(&call.name, &known).unwrap_or(&call.name)
    }

    fn handler_for(&self, name: &str) -> Option<&CheckedHandler> {
        let named = self.settings.tools.entries().iter().find(|entry| entry.name == name);
        named.map(|entry| &entry.handler).or(self.settings.fallback.as_deref())
    }

    pub(crate) fn check_has_handler(&self, call: &ToolCall) -> Result<()> {
        if self.handler_for(self.name_meant(call)).is_some() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::MissingToolHandler {
            tool: excerpt(&call.name),
            available: self.names(),
        }))
    }

    /// A call that has started before runs again only if its tool is idempotent, or can reconcile it.
    fn check_outcome_known(
        &self,
        index: usize,
        call: &ToolCall,
        ledger: &impl RoundLedger,
    ) -> Result<()> {
        if ledger.state(index) != CallState::Started {
            return Ok(());
        }
        match self.handler_for(self.name_meant(call)) {
            Some(handler) if handler.is_idempotent || handler.reconcile.is_some() => Ok(()),
            _ => Err(self.outcome_unknown(index, call, ledger)),
        }
    }

    fn outcome_unknown(&self, index: usize, call: &ToolCall, ledger: &impl RoundLedger) -> Error {
        Error::new(ErrorKind::OutcomeUnknown {
            tool: excerpt(self.name_meant(call)),
            call_id: excerpt(&call.id),
            idempotency_key: ledger.idempotency_key(index),
        })
    }

    fn names(&self) -> Vec<String> {
        self.settings.tools.entries().iter().map(|entry| entry.name.clone()).collect()
    }
}

fn check_unique<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(twin) => Err(Error::invalid_tool(twin, "it is defined twice")),
        None => Ok(()),
    }
}
