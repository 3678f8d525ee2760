//! One try at one call, from the rule on repeats to its stored output.

use std::error::Error as _;
use std::sync::atomic::Ordering;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::checked_handler::{Admission, CheckedHandler};
use super::context::ToolContext;
use super::ledger::{CallRecord, Stage};
use super::reading::Reading;
use super::repeats::{Action, History, PossibleEffects, RepeatPolicy, link_repeat};
use super::response::Response;
use super::round::{Flow, Round};
use super::settings::OnFault;
use super::trace::{CallTrace, reported_call};
use crate::context::CallUnderWay;
use crate::error::{BoxError, Error, ErrorKind, Result, with_causes};
use crate::task::{ReportedCall, ToolOutcome};
use crate::text::excerpt;

const REPEAT_REFUSED: &str = "this call was made before and may have had its effect, so it was not run again; do not repeat it";
const NO_RESULT: &str = "the call started but left no result, so it may or may not have had its effect; do not repeat it";

/// One try at a call. It adds itself to the report when it is dropped, so that no way of ending is missed.
struct Attempt<'a, 'round> {
    round: &'a Round<'round>,
    record: CallRecord,
    reading: Reading,
    policy: RepeatPolicy,
    effects: PossibleEffects,
    /// `Abandoned` until the try has ended in another way.
    outcome: ToolOutcome,
    fault: Option<String>,
    trace: CallTrace<'a>,
    /// Set once the handler starts.
    under_way: Option<CallUnderWay<'a>>,
}

/// A call is stored as started just before its handler runs. If the run stops in between, dropping this stores
/// the call as it was `before`, so that a call that surely did not run is not left in doubt.
struct UndoStart<'a, 'round> {
    round: &'a Round<'round>,
    before: Option<CallRecord>,
}

/// Answers the call, and stores its output.
pub(super) async fn answer_call(round: &Round<'_>, record: CallRecord) -> Result<Flow> {
    round.run_context.check()?;
    let reading = round.tools.read(&record.call);
    let mut attempt = Attempt {
        round,
        under_way: None,
        trace: CallTrace::start(round.run_context, &record.call, record.position.round),
        policy: round.tools.repeat_policy(&reading.call.name),
        reading,
        effects: PossibleEffects::default(),
        outcome: ToolOutcome::Abandoned,
        fault: None,
        record,
    };
    let span = attempt.trace.span.clone();
    let answer = match attempt.try_call().instrument(span).await {
        Ok(Flow::GoOn(answer)) => answer,
        Ok(Flow::TaskEnded(task)) => return Ok(Flow::TaskEnded(task)),
        Err(error) => attempt.answer_fault(error)?,
    };
    attempt.finish(answer).await.map(Flow::GoOn)
}

impl Attempt<'_, '_> {
    async fn try_call(&mut self) -> Result<Flow<Response>> {
        let Round { tools, store, after_guards, .. } = *self.round;
        let handler = tools.handler_for(&self.reading.call.name);
        let checks = tools.checks_for(&self.reading.call.name, store);
        if let Some(answer) = self.apply_repeat_rule(handler).await? {
            return Ok(Flow::GoOn(answer));
        }
        let Some(handler) = handler else {
            return Ok(Flow::GoOn(tools.unknown_tool(&self.record.call)));
        };

        let asked = Instant::now();
        let admitted = match handler.admit(&self.reading, self.context(), &checks).await? {
            Admission::Denied(answer) => return Ok(Flow::GoOn(answer)),
            Admission::Granted(admitted) => admitted,
        };
        self.round.run_context.check()?;
        if let Some(after_guards) = after_guards.filter(|_| handler.has_guards(&checks))
            && let Flow::TaskEnded(task) = after_guards(asked.elapsed()).await?
        {
            return Ok(Flow::TaskEnded(task));
        }
        self.record_start().await?;
        let outcome = handler.run(admitted).await;
        self.record_end(outcome).await.map(Flow::GoOn)
    }

    /// Finds what has come before this try, and what that means for it.
    fn find_history(&mut self) -> History {
        if self.round.ledger().has_repeatable_calls() {
            self.add_forms();
        }
        let history = link_repeat(&mut self.round.ledger(), &mut self.record);
        self.effects.of_earlier_try = self.record.stage == Stage::Started;
        if self.effects.of_earlier_try || self.record.was_reopened {
            self.reading.allow_unlisted();
        }
        history
    }

    fn add_forms(&mut self) {
        if self.record.forms.is_none() {
            self.record.forms = Some(self.round.tools.forms_of(&self.record, &self.reading));
        }
    }

    /// Returns the call's answer if its handler must not run.
    async fn apply_repeat_rule(
        &mut self,
        handler: Option<&CheckedHandler>,
    ) -> Result<Option<Response>> {
        let history = self.find_history();
        let mut action = self.policy.action(&history);
        let mut reconcile_failure = None::<BoxError>;
        if let (Action::Reconcile, Some(handler)) = (&action, handler) {
            action = match Box::pin(handler.find_outcome(&self.reading, self.context())).await {
                Ok(Some(output)) => Action::Answer(output),
                Ok(None) => self.record_no_effect().await.map(|()| Action::Run)?,
                Err(cause) => {
                    self.fault = Some(with_causes(&*cause));
                    reconcile_failure = Some(cause);
                    RepeatPolicy::Never.action(&history)
                }
            };
        }
        match action {
            Action::Run => Ok(None),
            Action::Answer(output) => Ok(Some(Response::found(output))),
            Action::Refuse => {
                let advice = match (self.policy, handler) {
                    _ if reconcile_failure.is_some() => "its `reconcile` failed; see to that",
                    (RepeatPolicy::Never, Some(handler)) => handler.advice_on_repeats,
                    _ => "nothing can run it now",
                };
                let tool = excerpt(&self.record.tool);
                tracing::warn!(
                    tool,
                    "refused to repeat a call that may have had its effect: {advice}"
                );
                Ok(Some(Response::warning(ToolOutcome::Refused, REPEAT_REFUSED)))
            }
            Action::RefuseAlike(earlier) => {
                // The model must hear what is wrong with its arguments, or it could never correct them.
                if let Some(handler) = handler
                    && let Some(denial) = Box::pin(handler.deny_if_invalid(&self.reading)).await?
                {
                    return Ok(Some(denial));
                }
                let tool = excerpt(&self.record.tool);
                tracing::warn!(tool, "refused a call that nearly repeats an earlier one");
                Ok(Some(Response::alike_to(&earlier)))
            }
            Action::ReportUnknown | Action::Reconcile => {
                let error = self.round.outcome_unknown(&self.record);
                Err(match reconcile_failure {
                    Some(cause) => error.caused_by(cause),
                    None => error,
                })
            }
        }
    }

    fn context(&self) -> ToolContext {
        let Round { tools, run_context, store, .. } = self.round;
        let origin = run_context.origin();
        ToolContext {
            call_id: self.record.call.id.clone(),
            tool_name: self.reading.call.name.clone(),
            round: self.record.position.round,
            idempotency_key: store.idempotency_key(self.record.first_try()),
            task_uuid: origin.task_uuid,
            key: origin.key,
            is_approved: store.is_approval(),
            has_output_schema: false,
            token: CancellationToken::new(),
            state: tools.settings.state.clone(),
        }
    }

    /// Stores that the handler starts. It fails if the run has stopped by the time that is stored.
    async fn record_start(&mut self) -> Result<()> {
        let round = self.round;
        round.has_started_a_handler.store(true, Ordering::Relaxed);
        let mut undo = UndoStart { round, before: None };
        if self.policy == RepeatPolicy::ReadOnly {
            round.store.check().await?;
        } else {
            undo.before = (!self.effects.of_earlier_try).then(|| self.record.clone());
            self.record.stage = Stage::Started;
            round.save(&self.record, None).await?;
        }
        round.run_context.check()?;
        undo.before = None;
        self.under_way = Some(round.run_context.begin_call());
        self.effects.of_this_try = true;
        self.record.is_running = self.policy != RepeatPolicy::ReadOnly;
        round.ledger().update(&self.record);
        Ok(())
    }

    /// Notes that the handler has returned. An MCP tool's error also tells how far its request came.
    async fn record_end(&mut self, outcome: Result<Response>) -> Result<Response> {
        self.record.is_running = false;
        self.round.ledger().update(&self.record);
        let error = match outcome {
            Ok(answer) => {
                self.effects.of_this_try = answer.may_have_had_effect;
                return Ok(answer);
            }
            Err(error) => error,
        };
        if error.unsent_call().is_some() {
            // The request never reached the MCP server, so this try had no effect.
            self.effects.of_this_try = false;
            if !self.effects.of_earlier_try && self.record.stage == Stage::Started {
                self.record_no_effect().await?;
            }
        }
        Err(if !self.is_lost(&error) {
            error
        } else if self.round.store.is_durable() {
            self.round.outcome_unknown(&self.record).caused_by(error)
        } else {
            error.with_unfinished_calls(vec![(*self.record.call).clone()])
        })
    }

    fn is_lost(&self, error: &Error) -> bool {
        error.is_lost_call() && self.policy != RepeatPolicy::ReadOnly
    }

    async fn record_no_effect(&mut self) -> Result<()> {
        self.effects = PossibleEffects::default();
        self.record.stage = Stage::Waiting;
        self.round.save(&self.record, None).await
    }

    /// Turns a fault into a tool error, if the model is to be told of faults.
    fn answer_fault(&mut self, error: Error) -> Result<Response> {
        let on_fault = self.round.tools.settings.on_fault;
        let answer = match error.kind() {
            ErrorKind::Handler { .. } if !self.is_lost(&error) => {
                let message = match on_fault {
                    OnFault::ShowMessage => excerpt(&error.cause_message()),
                    OnFault::TellModel | OnFault::EndRun => "the tool failed".into(),
                };
                Response::failure(ToolOutcome::Fault, message)
            }
            ErrorKind::Handler { .. } | ErrorKind::OutcomeUnknown { .. } => {
                Response::warning(ToolOutcome::Fault, NO_RESULT)
            }
            _ => return Err(error),
        };
        self.outcome = ToolOutcome::Fault;
        self.fault = error.source().map(with_causes);
        let is_reported = on_fault != OnFault::EndRun;
        if is_reported && !self.round.store.is_approval() {
            return Ok(answer);
        }
        // An approval's output is final, so a fault never becomes one.
        Err(match error.kind() {
            ErrorKind::Handler { .. } if is_reported && self.is_in_doubt() => {
                self.round.outcome_unknown(&self.record).caused_by(error)
            }
            _ => error,
        })
    }

    fn is_in_doubt(&self) -> bool {
        self.policy.leaves_doubt(self.outcome, self.effects)
    }

    async fn finish(&mut self, answer: Response) -> Result<()> {
        let Response { outcome, mut output, deferral, .. } =
            answer.with_any_warning(self.policy, self.effects);
        self.outcome = outcome;
        let is_in_doubt = self.is_in_doubt();
        if is_in_doubt && self.round.store.is_approval() {
            // With no output, the call is left for the next approval or for a person.
            return Err(self.round.outcome_unknown(&self.record).caused_by(output.text()));
        }
        if let Some(limit) = self.round.tools.settings.max_result_bytes {
            output.cut_to(limit);
        }
        self.record.stage = match deferral {
            _ if is_in_doubt => Stage::InDoubt(output),
            Some(_) => Stage::Deferred(output),
            None => Stage::Answered(output),
        };
        if self.record.is_open() {
            self.add_forms();
        }
        self.round.save(&self.record, deferral.as_deref()).await
    }
}

impl Drop for Attempt<'_, '_> {
    fn drop(&mut self) {
        let ended = ReportedCall {
            outcome: self.outcome,
            output: self.record.stage.output().cloned(),
            is_in_doubt: self.is_in_doubt(),
            fault: self.fault.take(),
            ..reported_call(self.trace.number, &self.record, &self.reading, self.round.store)
        };
        self.trace.finish(&self.record.call, ended);
    }
}

impl Drop for UndoStart<'_, '_> {
    fn drop(&mut self) {
        if let Some(before) = &self.before {
            drop(self.round.save(before, None));
        }
    }
}
