//! One call, from its arguments to its output: validation, guards, the handler, validation.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use super::context::ToolContext;
use super::guard::{Decision, Guard};
use super::handler::{BoundHandler, PreparedCall};
use super::output::HandlerResult;
use super::reading::Reading;
use super::repeats::RepeatPolicy;
use super::response::Response;
use super::schema::Schema;
use super::store::Deferral;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::recovery::catch_panic;
use crate::task::{Resolution, ToolCall, ToolOutcome, ToolOutput};
use crate::text::excerpt;

/// A handler with the checks around it: schemas, guards and a time limit.
#[derive(Clone)]
pub(super) struct CheckedHandler {
    pub(super) bound: BoundHandler,
    pub(super) input_schema: Option<Schema>,
    pub(super) output_schema: Option<(Schema, ContentKind)>,
    pub(super) guards: Vec<Guard>,
    pub(super) timeout: Option<Duration>,
    pub(super) is_read_only: bool,
    pub(super) is_idempotent: bool,
    pub(super) reconcile: Option<Reconcile>,
    /// Empty if all properties count.
    pub(super) repeats_match_on: Vec<String>,
    /// What the log tells the programmer when a repeat of a call is refused.
    pub(super) advice_on_repeats: &'static str,
    /// Why the tool cannot be used. It is reported when a run starts, so that tools need no `?`.
    pub(super) defect: Option<String>,
}

pub(super) type Reconcile = Arc<
    dyn Fn(ToolCall, ToolContext) -> BoxFuture<'static, HandlerResult<Resolution>> + Send + Sync,
>;

/// How a handler's content is read, to check it against the output schema.
#[derive(Clone, Copy)]
pub(super) enum ContentKind {
    Text,
    Json,
}

/// The checks that a run adds to a tool's own.
#[derive(Default)]
pub(super) struct RunChecks<'a> {
    pub(super) guards: &'a [Guard],
    /// Whether a deferred call can be stored.
    pub(super) can_defer: bool,
    /// Whether the handler is `on_missing_tool`.
    pub(super) is_fallback: bool,
}

/// Whether a call has passed validation and its guards.
pub(super) enum Admission {
    Granted(Admitted),
    Denied(Response),
}

/// A call that may run.
pub(super) struct Admitted {
    call: Arc<ToolCall>,
    handler: PreparedCall,
    context: ToolContext,
    /// Fires the context's token when it is dropped. It is disarmed once the handler has answered.
    abandonment: DropGuard,
}

/// The model may be shown this message, so the details are only in the source.
#[derive(Debug, thiserror::Error)]
#[error("the result does not match the tool's output schema")]
struct BrokenOutput(#[source] BoxError);

impl CheckedHandler {
    pub(super) fn new(bound: BoundHandler) -> Self {
        Self {
            bound,
            input_schema: None,
            output_schema: None,
            guards: Vec::new(),
            timeout: None,
            is_read_only: false,
            is_idempotent: false,
            reconcile: None,
            repeats_match_on: Vec::new(),
            advice_on_repeats: "for a failure that the model may retry, return `ToolOutput::error`",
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

    pub(super) fn repeat_policy(&self) -> RepeatPolicy {
        if self.is_read_only {
            RepeatPolicy::ReadOnly
        } else if self.reconcile.is_some() {
            RepeatPolicy::Reconcile
        } else if self.is_idempotent {
            RepeatPolicy::Idempotent
        } else {
            RepeatPolicy::Never
        }
    }

    pub(super) fn has_guards(&self, checks: &RunChecks<'_>) -> bool {
        !checks.guards.is_empty() || !self.guards.is_empty()
    }

    /// Asks the tool what became of a call that started and left no result. `None` if it did not happen.
    pub(super) async fn find_outcome(
        &self,
        reading: &Reading,
        context: ToolContext,
    ) -> HandlerResult<Option<ToolOutput>> {
        let reconcile = self.reconcile.as_ref().ok_or("the tool has no `reconcile`")?;
        let call = reading.valid_call()?.clone();
        let asking = catch_panic(async { reconcile(call, context).await });
        let resolution = timeout(self.timeout.unwrap_or(Duration::MAX), asking).await??;
        let Some(output) = resolution.output() else { return Ok(None) };
        self.check_output(output.text()).map_err(BrokenOutput)?;
        Ok(Some(output.clone()))
    }

    /// Validates the call, and asks its guards.
    pub(super) async fn admit(
        &self,
        reading: &Reading,
        context: ToolContext,
        checks: &RunChecks<'_>,
    ) -> Result<Admission> {
        let abandonment = context.token.clone().drop_guard();
        let checked = catch_panic(self.check_call(reading, &context, checks)).await;
        let call = Arc::clone(&reading.call);
        Ok(match checked.map_err(|cause| handler_fault(&call, cause))? {
            Ok(handler) => Admission::Granted(Admitted { call, handler, context, abandonment }),
            Err(denial) => {
                abandonment.disarm();
                Admission::Denied(denial)
            }
        })
    }

    /// The answer that denies the call, if the schema or serde refuses its arguments. No guard is asked.
    pub(super) async fn deny_if_invalid(&self, reading: &Reading) -> Result<Option<Response>> {
        let checked = catch_panic(async { Ok(self.prepare(reading).err()) }).await;
        checked.map_err(|cause| handler_fault(&reading.call, cause))
    }

    fn prepare(&self, reading: &Reading) -> Result<PreparedCall, Response> {
        reading.valid_call().and_then(&*self.bound).map_err(|problem| {
            Response::failure(
                ToolOutcome::InvalidArguments,
                format!("invalid arguments: {problem}"),
            )
        })
    }

    /// Returns the handler with its arguments, or else the answer that denies the call.
    async fn check_call(
        &self,
        reading: &Reading,
        context: &ToolContext,
        checks: &RunChecks<'_>,
    ) -> HandlerResult<Result<PreparedCall, Response>> {
        let handler = match self.prepare(reading) {
            Ok(handler) => handler,
            Err(denial) => return Ok(Err(denial)),
        };
        let call = &*reading.call;
        for guard in checks.guards.iter().chain(&self.guards) {
            let verdict = guard(call.clone(), context.clone()).await?;
            let answer = match verdict.0 {
                Decision::Allow => continue,
                Decision::Defer { .. } if context.is_approved => continue,
                Decision::Refuse(message) => Response::failure(ToolOutcome::Refused, message),
                Decision::Defer { message, data } if checks.can_defer => {
                    deferred(call.clone(), message, data, context, checks.is_fallback)
                }
                Decision::Defer { .. } => {
                    return Err(
                        "`Verdict::defer` needs a client with a journal to store the call in"
                            .into(),
                    );
                }
            };
            return Ok(Err(answer));
        }
        Ok(Ok(handler))
    }

    /// Runs the handler within its time limit, and validates its output.
    pub(super) async fn run(&self, admitted: Admitted) -> Result<Response> {
        let Admitted { call, handler, context, abandonment } = admitted;
        let context = ToolContext { has_output_schema: self.output_schema.is_some(), ..context };
        let work = catch_panic(async { handler(context).await });
        let outcome = match self.timeout {
            None => work.await,
            Some(limit) => match timeout(limit, work).await {
                Ok(outcome) => outcome,
                Err(_) => return Ok(Response::timed_out(limit)),
            },
        };
        let output = outcome.map_err(|cause| handler_fault(&call, cause))?;
        if !output.is_error() {
            self.check_output(output.text())
                .map_err(|cause| handler_fault(&call, BrokenOutput(cause).into()))?;
        }
        abandonment.disarm();
        Ok(Response::given(output))
    }

    fn check_output(&self, text: &str) -> Result<(), BoxError> {
        match &self.output_schema {
            Some((schema, ContentKind::Text)) => schema.check(&text.into())?,
            Some((schema, ContentKind::Json)) => schema.check(&serde_json::from_str(text)?)?,
            None => {}
        }
        Ok(())
    }
}

/// The error for a handler or a guard that failed on the mended `call`.
fn handler_fault(call: &ToolCall, cause: BoxError) -> Error {
    let kind = ErrorKind::Handler { tool: excerpt(&call.name), call_id: excerpt(&call.id) };
    let error = Error::new(kind).caused_by(cause);
    let is_transient = error.unsent_call().is_some_and(Error::is_transient);
    error.with_retry_advice(Some(is_transient))
}

fn deferred(
    call: ToolCall,
    message: String,
    data: Option<Value>,
    context: &ToolContext,
    is_for_fallback: bool,
) -> Response {
    let deferral = Deferral {
        call,
        message: message.clone(),
        data,
        round: context.round,
        task_uuid: context.task_uuid.clone().unwrap_or_default(),
        idempotency_key: context.idempotency_key.clone(),
        is_for_fallback,
    };
    let mut answer = Response::failure(ToolOutcome::Deferred, message);
    answer.deferral = Some(Box::new(deferral));
    answer
}
