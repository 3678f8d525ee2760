//! Mends and validates a call's arguments, once for each try. No I/O.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::schema::{Problem, Schema};
use crate::task::ToolCall;
use crate::text::{has_rounded_integer, read_lenient};

/// A call as its guards, its handler and the report see it.
pub(super) struct Reading {
    /// Under its tool's own name, with its arguments mended where they could be.
    pub(super) call: Arc<ToolCall>,
    problem: Option<Problem>,
}

impl Reading {
    pub(super) fn of(call: &Arc<ToolCall>, name: &str, schema: Option<&Schema>) -> Self {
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
        Self { call, problem }
    }

    /// Lets unlisted properties pass, for a call that has started before. A deploy may have changed its schema
    /// since, and refusing it now would leave it in doubt for good.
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
}

/// Returns the arguments as an object. Those that were not strict JSON arrive here as a string.
pub(crate) fn as_object(arguments: &Value) -> Result<Cow<'_, Value>, String> {
    const RULE: &str = "they must be one complete JSON object";
    let value = match arguments {
        Value::String(text) if has_rounded_integer(text) => {
            return Err("an integer in them does not fit 64 bits, and would be rounded; write it as a string".into());
        }
        Value::String(text) => {
            Cow::Owned(read_lenient(unfenced(text)).map_err(|cause| format!("{RULE}: {cause}"))?)
        }
        other => Cow::Borrowed(other),
    };
    if value.is_object() { Ok(value) } else { Err(RULE.into()) }
}

fn unfenced(text: &str) -> &str {
    let text = text.trim_start_matches('\u{feff}').trim();
    let inside = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.trim_start_matches(char::is_alphabetic))
}
