//! Finds out how a call compares with an earlier one that is in doubt.

use std::future::ready;

use aist_client::chat::{ChatOptions, ChatRequest, Completion, Message, Provider, execute};
use aist_client::{
    HandlerResult, ReportedCall, Tool, ToolCall, ToolContext, ToolOutcome, ToolOutput,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::chat::hello;

/// What becomes of a call to an idempotent tool after another one was left in doubt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Likeness {
    /// It runs under the first one's idempotency key.
    Same,
    /// It is refused.
    Alike,
    /// It runs under a key of its own.
    Different,
    /// The model is told what is wrong with its arguments.
    Invalid,
}

/// The tool `work`, whose handler answers with its idempotency key and leaves the call in doubt.
pub(super) fn given(schema: impl Into<Option<Value>>) -> Tool {
    Tool::new("work", "", schema, |_: Value, context: ToolContext| {
        ready(ToolOutput::in_doubt(context.idempotency_key()))
    })
}

/// As [`given`], with a derived schema.
pub(super) fn typed<A: DeserializeOwned + JsonSchema + Send + 'static>() -> Tool {
    Tool::typed("work", "", |_: A, context: ToolContext| {
        ready(ToolOutput::in_doubt(context.idempotency_key()))
    })
}

/// A model that calls `work` with each of these arguments, in a round of its own.
pub(super) struct Calls(pub(super) Vec<Value>);

impl Provider for Calls {
    async fn complete(&self, request: ChatRequest) -> HandlerResult<Completion> {
        let arguments = self.0.get(request.iteration as usize - 1).cloned();
        let call = arguments.map(|arguments| ToolCall::new("", "work", arguments));
        Ok(Completion::new(Message::assistant("").with_tool_calls(call)))
    }
}

/// What becomes of each call after the first. The first must still be in doubt at the end.
pub(super) async fn after_the_first(tool: Tool, calls: &[&Value]) -> Vec<Likeness> {
    let model = Calls(calls.iter().copied().cloned().collect());
    let reply = execute(&model, &mut hello(), ChatOptions::new().tools([tool])).await.unwrap();
    let (first, later) = reply.report().calls().split_first().unwrap();
    assert_eq!(reply.report().calls_in_doubt().next(), Some(first));
    let judge = |call: &ReportedCall| match (call.outcome, call.output.as_ref().unwrap().text()) {
        (ToolOutcome::InvalidArguments, _) => Likeness::Invalid,
        (ToolOutcome::Refused, _) if !call.is_in_doubt => Likeness::Alike,
        (_, text) if text.ends_with(&first.idempotency_key) => Likeness::Same,
        (_, text) if text.ends_with(&call.idempotency_key) => Likeness::Different,
        _ => panic!("{call:?}"),
    };
    later.iter().map(judge).collect()
}

pub(super) async fn compare(tool: &Tool, first: &Value, second: &Value) -> Likeness {
    after_the_first(tool.clone().idempotent(), &[first, second]).await[0]
}

/// Checks each pair in both orders, unless its second call is invalid.
pub(super) async fn check(tool: Tool, cases: impl IntoIterator<Item = (Value, Value, Likeness)>) {
    for (one, other, expected) in cases {
        assert_eq!(compare(&tool, &one, &other).await, expected, "{one} and then {other}");
        if expected != Likeness::Invalid {
            assert_eq!(compare(&tool, &other, &one).await, expected, "{other} and then {one}");
        }
    }
}
