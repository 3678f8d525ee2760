//! One round of calls: who answers each, in what order, and what a fault means.

use std::collections::HashSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::answer::CallAnswer;
use super::attempt::{Attempt, Recourse, next_attempt};
use super::checked_handler::{CheckedHandler, RunChecks};
use super::mend::{mend_call, resolve_name};
use super::report::CallReport;
use super::round::{Round, RoundLedger};
use super::schema::Schema;
use super::{LoopSettings, ToolContext};
use crate::context::ToolOutcome;
use crate::error::{Error, ErrorKind, Result};
use crate::lease::{CallResult, CallState, History, RoundKind};
use crate::task::{ToolCall, ToolDefinition};
use crate::text::excerpt;

const REPEAT_REFUSED: &str = "this call was made before and may have had its effect, so it was not run again; do not repeat it";
const NO_RESULT: &str = "the call started but left no result, so it may or may not have had its effect; do not repeat it";

/// A run's tools, checked and ready.
pub(crate) struct Dispatcher<'a> {
    settings: &'a LoopSettings,
    /// The request's own definitions, with their schemas.
    in_request: Vec<(ToolDefinition, Option<Schema>)>,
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
                if ledger.state(index) == CallState::Started
                    && matches!(
                        next_attempt(&History::CutShort, self.recourse(call)),
                        Attempt::ReportUnknown
                    )
                {
                    return Err(self.outcome_unknown(index, call, ledger));
                }
                self.check_has_handler(call, true)?;
            }
        }
        let mut running = FuturesUnordered::new();
        let mut outcome = Ok(());
        loop {
            while running.len() < self.settings.max_concurrent_calls.max(1)
                && let Some((index, call)) = waiting.next()
            {
                running.push(self.answer_one(index, call, round, ledger));
            }
            match running.next().await {
                // After `cancel_run`, the calls that are under way may still finish.
                Some(Err(error)) if round.run.is_revoked() => outcome = outcome.and(Err(error)),
                Some(answered) => answered?,
                None => return outcome.and(round.run.check()),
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
        let mut answer = match performed {
            Ok(answer) => answer,
            Err(error) => self.answer_fault(error, round, &mut report)?,
        };
        // This is the one place that decides whether doubt remains, and by default it does.
        let is_in_doubt = ledger.state(index) == CallState::Started && !answer.settles();
        if is_in_doubt && !report.has_started_handler() {
            answer = answer.after_earlier_try();
        } else if is_in_doubt && round.run.is_keyed() {
            answer = answer.after_this_try();
        }
        let CallAnswer { outcome, mut output, deferral, .. } = answer;
        if let Some(limit) = self.settings.max_result_bytes {
            output.cut_to(limit);
        }
        let result = CallResult { output, is_in_doubt, deferral };
        let written = ledger.finish(index, &result).await;
        report.finish(outcome, Some(&result.output));
        written
    }

    /// Turns a fault into a tool error, if the model is to be told of faults.
    fn answer_fault(
        &self,
        error: Error,
        round: Round<'_>,
        report: &mut CallReport<'_>,
    ) -> Result<CallAnswer> {
        let mut is_reported = self.settings.report_faults;
        let answer = match error.kind() {
            ErrorKind::Handler { .. } if !error.is_lost_call() => {
                // An approval's output is final, so a guard that failed must not give it one.
                is_reported &= report.has_started_handler() || round.kind != RoundKind::Approval;
                CallAnswer::failure(ToolOutcome::Fault, excerpt(&error.cause_message()))
            }
            ErrorKind::Handler { .. } | ErrorKind::OutcomeUnknown { .. } => {
                CallAnswer::warning(ToolOutcome::Fault, NO_RESULT)
            }
            _ => return Err(error),
        };
        if !is_reported {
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
        let history = ledger.history(index, |other| self.is_same_call(call, other));
        let mut attempt = next_attempt(&history, self.recourse(call));
        let name = self.name_meant(call);
        let handler = self.handler_for(name);
        let context = self.context_for(index, call, round, ledger);
        let checks = RunChecks {
            input_schema: self.schema_in_request(name),
            guards: &self.settings.guards,
            round_kind: round.kind,
            is_fallback: self.named_handler(name).is_none(),
        };
        let mut look_up_failure = None;
        if let (Attempt::LookUp, Some(handler)) = (&attempt, handler) {
            attempt = match Box::pin(handler.find_outcome(call, context.clone(), &checks)).await {
                Ok(Some(output)) => Attempt::Answer(output),
                Ok(None) => ledger.take_start_back(index).await.map(|()| Attempt::Run)?,
                Err(cause) => {
                    look_up_failure = Some(cause);
                    next_attempt(&history, Recourse::None)
                }
            };
        }
        let handler = match (attempt, handler) {
            (Attempt::Run, Some(handler)) => handler,
            (Attempt::Run, None) => {
                let name = excerpt(&call.name);
                let known = self.names().join(", ");
                let message = format!("there is no tool `{name}`; the tools are: {known}");
                return Ok(CallAnswer::failure(ToolOutcome::UnknownTool, message));
            }
            (Attempt::Answer(output), _) => return Ok(CallAnswer::found(output)),
            (Attempt::Refuse, _) => {
                return Ok(CallAnswer::warning(ToolOutcome::Refused, REPEAT_REFUSED));
            }
            (Attempt::ReportUnknown | Attempt::LookUp, _) => {
                let error = self.outcome_unknown(index, call, ledger);
                return Err(match look_up_failure {
                    Some(cause) => error.caused_by(cause),
                    None => error,
                });
            }
        };
        let before_handler = |guard_time| async move {
            round.run.check()?;
            ledger.start(index, guard_time).await?;
            report.note_handler_started();
            Ok(())
        };
        let was_in_doubt = ledger.state(index) == CallState::Started;
        match handler.perform(call, context, checks, before_handler).await {
            // This is the own answer of an MCP tool's handler, about this try alone.
            Err(error) if error.unsent_call().is_some() && !was_in_doubt => {
                ledger.take_start_back(index).await.and(Err(error))
            }
            Err(error) if error.is_lost_call() && round.kind != RoundKind::Unstored => {
                Err(self.outcome_unknown(index, call, ledger).caused_by(error))
            }
            Err(error) if error.is_lost_call() => {
                Err(error.with_unfinished_calls(vec![call.clone()]))
            }
            outcome => outcome,
        }
    }

    fn context_for(
        &self,
        index: usize,
        call: &ToolCall,
        round: Round<'_>,
        ledger: &impl RoundLedger,
    ) -> ToolContext {
        let idempotency_key = ledger.idempotency_key(index);
        let progress = round.run.progress();
        ToolContext {
            call_id: call.id.clone(),
            tool_name: self.name_meant(call).into(),
            round: round.number,
            idempotency_key,
            task_uuid: progress.task_uuid.clone(),
            key: progress.key.clone(),
            is_approved: round.kind == RoundKind::Approval,
            token: CancellationToken::new(),
            state: self.settings.state.clone(),
        }
    }

    /// Whether two calls mean the same tool, and have the same arguments once those are mended.
    fn is_same_call(&self, one: &ToolCall, other: &ToolCall) -> bool {
        let name = self.name_meant(one);
        let own_schema = self.handler_for(name).and_then(|handler| handler.input_schema.as_ref());
        let schema = own_schema.or(self.schema_in_request(name));
        name == self.name_meant(other)
            && match (mend_call(one, name, schema), mend_call(other, name, schema)) {
                (Ok(one), Ok(other)) => one.arguments == other.arguments,
                _ => false,
            }
    }

    /// The name of the tool that `call` means, despite its spelling. If none fits, the name as
    /// written.
    pub(crate) fn name_meant<'b>(&'b self, call: &'b ToolCall) -> &'b str {
        let handled = self.settings.tools.entries().iter().map(|entry| entry.name.as_str());
        let known = handled.chain(self.in_request.iter().map(|(tool, _)| tool.name()));
        resolve_name(&call.name, &known).unwrap_or(&call.name)
    }

    fn named_handler(&self, name: &str) -> Option<&CheckedHandler> {
        let entry = self.settings.tools.entries().iter().find(|entry| entry.name == name);
        entry.map(|entry| &entry.handler)
    }

    fn handler_for(&self, name: &str) -> Option<&CheckedHandler> {
        self.named_handler(name).or(self.settings.fallback.as_deref())
    }

    fn recourse(&self, call: &ToolCall) -> Recourse {
        self.handler_for(self.name_meant(call)).map_or(Recourse::None, CheckedHandler::recourse)
    }

    fn schema_in_request(&self, name: &str) -> Option<&Schema> {
        let (_, schema) = self.in_request.iter().find(|(tool, _)| tool.name() == name)?;
        schema.as_ref()
    }

    /// `on_missing_tool` counts as a handler only if `allows_fallback`.
    pub(crate) fn check_has_handler(&self, call: &ToolCall, allows_fallback: bool) -> Result<()> {
        let has_fallback = allows_fallback && self.settings.fallback.is_some();
        if has_fallback || self.named_handler(self.name_meant(call)).is_some() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::MissingToolHandler {
            tool: excerpt(&call.name),
            available: self.names(),
        }))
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
