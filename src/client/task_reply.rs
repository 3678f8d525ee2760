//! Reads a task from a reply, without rounding an integer in the arguments of its calls.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::Result;
use crate::http::Reply;
use crate::task::Task;
use crate::text::{has_rounded_integer, may_have_rounded_integer};

#[derive(Deserialize)]
struct UnparsedTask {
    pending_tool_calls: Vec<UnparsedCall>,
}

#[derive(Deserialize)]
struct UnparsedCall {
    arguments: Option<Box<RawValue>>,
}

/// Arguments that parsing would change stay text, which the dispatcher refuses with that cause.
pub(super) fn read_task(reply: &Reply<'_>) -> Result<Task> {
    let mut task: Task = reply.json()?;
    if task.pending_tool_calls.iter().any(|call| may_have_rounded_integer(&call.arguments)) {
        // Only this parser can keep a value as text.
        let UnparsedTask { pending_tool_calls } =
            serde_json::from_str(&String::from_utf8_lossy(reply.body()))
                .map_err(|cause| reply.misshapen("pending_tool_calls", &cause.to_string()))?;
        for (call, unparsed) in task.pending_tool_calls.iter_mut().zip(pending_tool_calls) {
            if let Some(text) = unparsed.arguments.filter(|text| has_rounded_integer(text.get())) {
                call.arguments = text.get().into();
            }
        }
    }
    Ok(task)
}
