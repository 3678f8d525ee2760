//! The one reading of a call. Its schema alone decides what it means, and whether it equals another. No I/O.

use std::borrow::Cow;
use std::sync::Arc;

use super::mend::as_object;
use super::schema::{CallForms, Problem, Schema};
use crate::task::ToolCall;

/// A call as its guards, its handler and the report see it.
pub(super) struct Reading<'a> {
    /// Under its tool's own name, with its arguments mended where they could be.
    pub(super) call: Arc<ToolCall>,
    problem: Option<Problem>,
    schema: Option<&'a Schema>,
}

impl<'a> Reading<'a> {
    pub(super) fn of(call: &Arc<ToolCall>, name: &str, schema: Option<&'a Schema>) -> Self {
        let (arguments, problem) = match as_object(&call.arguments) {
            Ok(mut arguments) => {
                let problem = schema.and_then(|schema| schema.mend(&mut arguments));
                (arguments, problem)
            }
            Err(problem) => (Cow::Borrowed(&call.arguments), Some(Problem::Invalid(problem))),
        };
        let call = match arguments {
            Cow::Borrowed(_) if call.name == name => Arc::clone(call),
            arguments => Arc::new(call.mended(name, arguments.into_owned())),
        };
        Self { call, problem, schema }
    }

    /// For a call that has started before, perhaps under an earlier release or another schema. Refusing it
    /// now would leave it unsettled for good.
    pub(super) fn allow_unlisted(&mut self) {
        self.problem.take_if(|problem| matches!(problem, Problem::Unlisted(_)));
    }

    /// The call, or what is wrong with its arguments.
    pub(super) fn valid_call(&self) -> Result<&ToolCall, String> {
        match &self.problem {
            Some(Problem::Invalid(problem) | Problem::Unlisted(problem)) => Err(problem.clone()),
            None => Ok(&self.call),
        }
    }

    /// `tool` is the same for all calls of one tool.
    pub(super) fn forms(&self, tool: &str, match_on: &[String]) -> CallForms {
        Schema::call_forms(self.schema, tool, &self.call.arguments, match_on)
    }
}
