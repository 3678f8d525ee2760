//! Checks that stand between a valid call and its handler.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{HandlerResult, ToolContext};
use crate::task::ToolCall;

/// A guard's decision on a call; see [`Tool::guard`](crate::Tool::guard).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict(pub(super) Decision);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    Allow,
    Refuse(String),
    Defer { message: String, data: Option<Value> },
}

impl Verdict {
    /// Lets the call go on, to the next guard or to the handler.
    pub fn allow() -> Self {
        Self(Decision::Allow)
    }

    /// Keeps the handler from running. The model reads `message` as a tool error with the reason
    /// `refused`, and the run goes on.
    pub fn refuse(message: impl Into<String>) -> Self {
        Self(Decision::Refuse(message.into()))
    }

    /// Stores the call in the journal for a person to approve, even days later. The model reads
    /// `message` as a tool error with the reason `deferred`, and the run goes on.
    ///
    /// When `Client::approve_call` runs the guards again, this counts as [`allow`](Self::allow), and
    /// [`ToolContext::is_approved`] is true.
    /// Without a journal, and so in the chat loop, it is a fault.
    pub fn defer(message: impl Into<String>) -> Self {
        Self(Decision::Defer { message: message.into(), data: None })
    }

    /// Stores your own JSON with a deferred call, such as whom to tell of the decision. The model never
    /// sees it. Any other verdict ignores this.
    pub fn with_data(mut self, json: impl Into<Value>) -> Self {
        if let Decision::Defer { data, .. } = &mut self.0 {
            *data = Some(json.into());
        }
        self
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
