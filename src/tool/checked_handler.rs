//! One call, from its arguments to its output: validation, guards, the handler, validation.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::answer::CallAnswer;
use super::attempt::Recourse;
use super::guard::{Decision, Guard};
use super::handler::{PrepareCall, PreparedCall};
use super::mend::mend_call;
use super::schema::Schema;
use super::{HandlerResult, ToolContext};
use crate::context::ToolOutcome;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::lease::{Deferral, RoundKind};
use crate::recovery::catch_panic;
use crate::task::{Resolution, ToolCall, ToolOutput};
use crate::text::excerpt;

/// A handler with the checks around it: schemas, guards and a time limit.
#[derive(Clone)]
pub(super) struct CheckedHandler {
    bind: PrepareCall,
    pub(super) input_schema: Option<Schema>,
    pub(super) output_schema: Option<(Schema, OutputForm)>,
    pub(super) guards: Vec<Guard>,
    pub(super) timeout: Option<Duration>,
    pub(super) is_idempotent: bool,
    pub(super) reconcile: Option<Reconcile>,
    /// Why the tool cannot be used. It is reported when a run starts, so that tools need no `?`.
    pub(super) defect: Option<String>,
}

pub(super) type Reconcile = Arc<
    dyn Fn(ToolCall, ToolContext) -> BoxFuture<'static, HandlerResult<Resolution>> + Send + Sync,
>;

#[derive(Clone, Copy)]
pub(super) enum OutputForm {
    Text,
    Json,
}

/// The checks that a run adds to a tool's own.
#[derive(Default)]
pub(super) struct RunChecks<'a> {
    /// From the request's definition, for a handler that has no schema of its own.
    pub(super) input_schema: Option<&'a Schema>,
    pub(super) guards: &'a [Guard],
    pub(super) round_kind: RoundKind,
    /// Whether the handler is `on_missing_tool`.
    pub(super) is_fallback: bool,
}

/// Whether a call has passed validation and its guards.
enum Admission {
    Granted(PreparedCall),
    Denied(CallAnswer),
}

/// The model may be shown this message, so the details are only in the source.
#[derive(Debug, thiserror::Error)]
#[error("the result does not match the tool's output schema")]
struct BrokenOutput(#[source] BoxError);

impl CheckedHandler {
    pub(super) fn new(bind: PrepareCall) -> Self {
        Self {
            bind,
            input_schema: None,
            output_schema: None,
            guards: Vec::new(),
            timeout: None,
            is_idempotent: false,
            reconcile: None,
            defect: None,
        }
    }

    pub(super) fn check_usable(&self, name: &str) -> Result<()> {
        match &self.defect {
            Some(defect) => Err(Error::invalid_tool(name, defect)),
            None if name.trim().is_empty() => Err(Error::invalid_tool(name, "its name is blank")),
            None => Ok(()),
        }
    }

    pub(super) fn recourse(&self) -> Recourse {
        if self.reconcile.is_some() {
            Recourse::LookUp
        } else if self.is_idempotent {
            Recourse::RunAgain
        } else {
            Recourse::None
        }
    }

    /// Validates the call, asks its guards, and runs its handler. `before_handler` is awaited just
    /// before the handler, and is given the time that the guards took.
    pub(super) async fn perform<F: Future<Output = Result<()>>>(
        &self,
        call: &ToolCall,
        context: ToolContext,
        run: RunChecks<'_>,
        before_handler: impl FnOnce(Duration) -> F,
    ) -> Result<CallAnswer> {
        let abandonment = context.token.clone().drop_guard();
        let tool = excerpt(context.tool_name());
        let fault = |cause| {
            let kind = ErrorKind::Handler { tool: tool.clone(), call_id: excerpt(&call.id) };
            let error = Error::new(kind).caused_by(cause);
            let may_pass = error.unsent_call().is_some_and(Error::is_transient);
            error.with_retry_advice(Some(may_pass))
        };
        let asked = Instant::now();
        let admission = catch_panic(self.admit(call, &context, &run)).await;
        let answer = match admission.map_err(fault)? {
            Admission::Denied(answer) => answer,
            Admission::Granted(handler) => {
                let has_guards = !run.guards.is_empty() || !self.guards.is_empty();
                before_handler(if has_guards { asked.elapsed() } else { Duration::ZERO }).await?;
                catch_panic(self.run(handler, context)).await.map_err(fault)?
            }
        };
        if answer.outcome != ToolOutcome::TimedOut {
            abandonment.disarm();
        }
        Ok(answer)
    }

    /// Asks the tool what became of a call that started and left no result. `None` if it did not happen.
    pub(super) async fn find_outcome(
        &self,
        call: &ToolCall,
        context: ToolContext,
        run: &RunChecks<'_>,
    ) -> HandlerResult<Option<ToolOutput>> {
        let reconcile = self.reconcile.as_ref().ok_or("the tool has no `reconcile`")?;
        let call =
            mend_call(call, context.tool_name(), self.input_schema.as_ref().or(run.input_schema))?;
        let asking = catch_panic(async { reconcile(call.into_owned(), context).await });
        let resolution = timeout(self.timeout.unwrap_or(Duration::MAX), asking).await??;
        let Some(output) = resolution.output() else { return Ok(None) };
        self.check_output(output.text()).map_err(BrokenOutput)?;
        Ok(Some(output.clone()))
    }

    async fn admit(
        &self,
        call: &ToolCall,
        context: &ToolContext,
        run: &RunChecks<'_>,
    ) -> HandlerResult<Admission> {
        let schema = self.input_schema.as_ref().or(run.input_schema);
        let validated = mend_call(call, context.tool_name(), schema);
        let (handler, call) = match validated.and_then(|call| Ok(((self.bind)(&call)?, call))) {
            Ok(admissible) => admissible,
            Err(problem) => {
                let message = format!("invalid arguments: {problem}");
                return Ok(Admission::Denied(CallAnswer::failure(
                    ToolOutcome::InvalidArguments,
                    message,
                )));
            }
        };
        for guard in run.guards.iter().chain(&self.guards) {
            let verdict = guard(ToolCall::clone(&call), context.clone()).await?;
            let answer = match (verdict.0, run.round_kind) {
                (Decision::Allow, _) | (Decision::Defer { .. }, RoundKind::Approval) => continue,
                (Decision::Refuse(message), _) => {
                    CallAnswer::failure(ToolOutcome::Refused, message)
                }
                (Decision::Defer { message, data }, RoundKind::Stored) => {
                    deferred(call.into_owned(), message, data, context, run.is_fallback)
                }
                (Decision::Defer { .. }, RoundKind::Unstored) => {
                    return Err(
                        "`Verdict::defer` needs a client with a journal to store the call in"
                            .into(),
                    );
                }
            };
            return Ok(Admission::Denied(answer));
        }
        Ok(Admission::Granted(handler))
    }

    async fn run(&self, handler: PreparedCall, context: ToolContext) -> HandlerResult<CallAnswer> {
        let output = match self.timeout {
            None => handler(context).await?,
            Some(limit) => {
                let Ok(output) = timeout(limit, handler(context)).await else {
                    let message =
                        format!("no result within {limit:?}; the call may have had its effect");
                    return Ok(CallAnswer::warning(ToolOutcome::TimedOut, message));
                };
                output?
            }
        };
        if !output.is_error() {
            self.check_output(output.text()).map_err(BrokenOutput)?;
        }
        Ok(CallAnswer::given(output))
    }

    fn check_output(&self, text: &str) -> Result<(), BoxError> {
        match &self.output_schema {
            Some((schema, OutputForm::Text)) => schema.check(&text.into())?,
            Some((schema, OutputForm::Json)) => schema.check(&serde_json::from_str(text)?)?,
            None => {}
        }
        Ok(())
    }
}

fn deferred(
    call: ToolCall,
    message: String,
    data: Option<Value>,
    context: &ToolContext,
    is_for_fallback: bool,
) -> CallAnswer {
    let deferral = Deferral {
        call,
        message: message.clone(),
        data,
        round: context.round,
        task_uuid: context.task_uuid.clone().unwrap_or_default(),
        idempotency_key: context.idempotency_key.clone(),
        is_for_fallback,
    };
    let mut answer = CallAnswer::failure(ToolOutcome::Deferred, message);
    answer.deferral = Some(Box::new(deferral));
    answer
}
