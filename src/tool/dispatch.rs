//! A run's tools, and which of them answers a call.

use std::collections::HashSet;
use std::sync::Arc;

use super::checked_handler::{CheckedHandler, RunChecks};
use super::ledger::{CallPosition, CallRecord, Ledger, LedgerRound};
use super::names::{resolve_name, undecorated};
use super::reading::Reading;
use super::repeats::RepeatPolicy;
use super::response::Response;
use super::schema::{CallForms, Schema};
use super::settings::LoopSettings;
use super::store::CallStore;
use super::trace::reported_call;
use crate::context::RunContext;
use crate::error::{Error, ErrorKind, Result};
use crate::task::{ReportedCall, ToolCall, ToolDefinition, ToolOutcome};
use crate::text::{excerpt, letters};

/// A run's tools, checked and ready.
pub(crate) struct Dispatcher<'a> {
    pub(super) settings: &'a LoopSettings,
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

    /// A round in which no call has been answered.
    pub(crate) fn new_round(&self, number: u32, calls: Vec<ToolCall>) -> LedgerRound {
        let record = |(index, call): (_, ToolCall)| {
            let tool = self.name_meant(&call.name).into();
            CallRecord::new(CallPosition { round: number, index }, tool, call)
        };
        let records = calls.into_iter().enumerate().map(record).collect();
        LedgerRound { number, records }
    }

    /// The ledger after `rounds` of earlier runs, oldest first. Their calls in doubt join this run's report.
    pub(crate) fn take_over(
        &self,
        rounds: Vec<LedgerRound>,
        run_context: &RunContext,
        store: &dyn CallStore,
    ) -> Ledger {
        let mut ledger = Ledger::default();
        for mut round in rounds {
            let may_be_repeated = |record: &&mut CallRecord| {
                record.is_open() || record.stage.is_in_doubt() || record.repeat.is_some()
            };
            for record in round.records.iter_mut().filter(may_be_repeated) {
                let reading = self.read(&record.call);
                record.forms = Some(self.forms_of(record, &reading));
                if record.stage.is_in_doubt() {
                    let number = run_context.reporter.next_number();
                    let call = reported_call(number, record, &reading, store);
                    run_context.reporter.add_call(ReportedCall { is_in_doubt: true, ..call });
                }
            }
            ledger.push(round);
        }
        ledger
    }

    pub(super) fn read(&self, call: &Arc<ToolCall>) -> Reading {
        let name = self.name_meant(&call.name);
        Reading::of(call, name, self.schema_for(name))
    }

    /// The forms by which `record`, which has this `reading`, is compared with other calls.
    pub(super) fn forms_of(&self, record: &CallRecord, reading: &Reading) -> CallForms {
        let tool = match self.known_name(&record.tool) {
            Some(name) => name,
            // With no list of names, as for `on_missing_tool`, all spellings of a name are one tool.
            None => &format!("unknown {}", letters(undecorated(&record.tool)).collect::<String>()),
        };
        let ToolCall { name, arguments, .. } = &*reading.call;
        let match_on = self.named_handler(name).map(|handler| handler.repeats_match_on.as_slice());
        CallForms::new(tool, arguments, self.schema_for(name), match_on.unwrap_or_default())
    }

    /// The name of the tool that the model means, despite its spelling. If none fits, the name as
    /// written.
    pub(super) fn name_meant<'b>(&'b self, called: &'b str) -> &'b str {
        self.known_name(called).unwrap_or(called)
    }

    fn known_name(&self, called: &str) -> Option<&str> {
        let handled = self.settings.tools.entries().iter().map(|entry| entry.name.as_str());
        resolve_name(called, &handled.chain(self.in_request.iter().map(|(tool, _)| tool.name())))
    }

    pub(super) fn checks_for(&self, name: &str, store: &dyn CallStore) -> RunChecks<'_> {
        RunChecks {
            guards: &self.settings.guards,
            can_defer: store.is_durable(),
            is_fallback: self.named_handler(name).is_none(),
        }
    }

    pub(super) fn unknown_tool(&self, call: &ToolCall) -> Response {
        let name = excerpt(&call.name);
        let known = self.names().join(", ");
        let message = format!("there is no tool `{name}`; the tools are: {known}");
        Response::failure(ToolOutcome::UnknownTool, message)
    }

    fn named_handler(&self, name: &str) -> Option<&CheckedHandler> {
        let entry = self.settings.tools.entries().iter().find(|entry| entry.name == name);
        entry.map(|entry| &entry.handler)
    }

    pub(super) fn handler_for(&self, name: &str) -> Option<&CheckedHandler> {
        self.named_handler(name).or(self.settings.fallback.as_deref())
    }

    pub(super) fn repeat_policy(&self, name: &str) -> RepeatPolicy {
        self.handler_for(name).map_or(RepeatPolicy::Never, CheckedHandler::repeat_policy)
    }

    pub(crate) fn only_reads(&self, call: &ToolCall) -> bool {
        self.repeat_policy(self.name_meant(&call.name)) == RepeatPolicy::ReadOnly
    }

    /// The handler's own schema, or else that of the request's definition.
    fn schema_for(&self, name: &str) -> Option<&Schema> {
        let own = self.named_handler(name).and_then(|handler| handler.input_schema.as_ref());
        own.or_else(|| self.in_request.iter().find(|(tool, _)| tool.name() == name)?.1.as_ref())
    }

    /// `on_missing_tool` counts as a handler only if `allows_fallback`.
    pub(crate) fn check_has_handler(&self, call: &ToolCall, allows_fallback: bool) -> Result<()> {
        let has_fallback = allows_fallback && self.settings.fallback.is_some();
        if has_fallback || self.named_handler(self.name_meant(&call.name)).is_some() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::MissingToolHandler {
            tool: excerpt(&call.name),
            available: self.names(),
        }))
    }

    /// What the model would be told, if the schema or serde refuses the call's arguments.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) async fn problem_with(&self, call: &Arc<ToolCall>) -> Result<Option<String>> {
        let reading = self.read(call);
        let Some(handler) = self.handler_for(&reading.call.name) else { return Ok(None) };
        Ok(handler.deny_if_invalid(&reading).await?.map(|denial| denial.output.text().into()))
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
