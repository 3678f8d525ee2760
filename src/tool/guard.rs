//! Checks that stand between a valid call and its handler.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{HandlerResult, ToolContext};
use crate::task::ToolCall;

/// A guard's decision on a call; see [`Tool::guard`](crate::Tool::guard).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    pub(super) refusal: Option<String>,
}

impl Verdict {
    /// Lets the call go on, to the next guard or to the handler.
    pub fn allow() -> Self {
        Self { refusal: None }
    }

    /// Keeps the handler from running. The model reads `message` as a tool error with the reason
    /// `refused`, and the run goes on.
    pub fn refuse(message: impl Into<String>) -> Self {
        Self { refusal: Some(message.into()) }
    }
}

pub(super) type Guard =
    Arc<dyn Fn(ToolCall, ToolContext) -> BoxFuture<'static, HandlerResult<Verdict>> + Send + Sync>;

pub(super) fn boxed<F>(check: impl Fn(ToolCall, ToolContext) -> F + Send + Sync + 'static) -> Guard
where
    F: Future<Output = HandlerResult<Verdict>> + Send + 'static,
{
    Arc::new(move |call, context| Box::pin(check(call, context)))
}
