//! The one reading of a call. Its schema alone decides what it means, and whether it equals another. No I/O.

use std::borrow::Cow;
use std::sync::Arc;

use super::mend::as_object;
use super::schema::{Problem, Schema};
use crate::task::ToolCall;
use crate::text::canonical;

/// A call as its guards, its handler and the report see it.
pub(super) struct Reading<'a> {
    /// Under its tool's own name, with its arguments mended where they could be.
    pub(super) call: Arc<ToolCall>,
    problem: Option<Problem>,
    schema: Option<&'a Schema>,
}

/// A call's arguments, written so that all their spellings are equal. It is text, since a call in doubt is
/// remembered for long, and parsed JSON takes many times the memory.
#[derive(Clone, Debug)]
pub(crate) struct NormalForm {
    /// Two calls of one tool are the same if they agree in this.
    pub(super) listed: Arc<str>,
    unlisted: Arc<str>,
    /// Whether the handler is known to have no use for unlisted properties.
    is_closed: bool,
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

    /// For a call that was admitted before, perhaps by an earlier release or under another schema. Refusing it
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

    pub(super) fn normal_form(&self) -> NormalForm {
        let mut arguments = self.call.arguments.clone();
        arguments.sort_all_objects();
        let unlisted = self.schema.map(|schema| schema.normalize(&mut arguments));
        NormalForm {
            listed: canonical(&arguments).into(),
            unlisted: unlisted.unwrap_or_default().into(),
            is_closed: self.schema.is_some_and(Schema::is_derived),
        }
    }
}

impl NormalForm {
    /// Whether this repeat gives the handler what the `earlier` try did, and so may have its idempotency key.
    pub(super) fn may_follow(&self, earlier: &Self) -> bool {
        self.unlisted == earlier.unlisted || (self.is_closed && self.unlisted.is_empty())
    }
}
