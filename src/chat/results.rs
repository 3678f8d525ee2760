//! The chat loop keeps the outputs of its calls in the conversation itself.

use std::future::ready;
use std::sync::Mutex;

use futures_util::future::BoxFuture;

use super::conversation::Conversation;
use super::message::Message;
use crate::context::RunId;
use crate::error::Result;
use crate::recovery::locked;
use crate::task::{ToolCall, ToolOutcome, ToolOutput};
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, LedgerRound, Stage};

/// The messages that answer one round of calls.
pub(super) struct ResultMessages<'a> {
    run_id: RunId,
    messages: Mutex<&'a mut [Message]>,
}

impl<'a> ResultMessages<'a> {
    /// Adds a result for each call before any runs, so that the conversation is valid to send whenever
    /// the loop ends.
    pub(super) fn add_to(
        conversation: &'a mut Conversation,
        round: &LedgerRound,
        run_id: RunId,
    ) -> Self {
        let first = conversation.messages.len();
        conversation.extend(round.records.iter().map(result_message));
        Self { run_id, messages: Mutex::new(conversation.messages.split_at_mut(first).1) }
    }
}

impl CallStore for ResultMessages<'_> {
    fn idempotency_key(&self, first_try: CallPosition) -> String {
        first_try.idempotency_key(self.run_id)
    }

    fn save(
        &self,
        _: &LedgerRound,
        record: &CallRecord,
        _: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        if let Some(message) = locked(&self.messages).get_mut(record.position.index) {
            *message = result_message(record);
        }
        Box::pin(ready(Ok(())))
    }
}

/// What the model reads of the call if the loop ends now.
fn result_message(record: &CallRecord) -> Message {
    match &record.stage {
        Stage::Answered(output) | Stage::InDoubt(output) | Stage::Deferred(output) => {
            Message::tool_result(&record.call, output)
        }
        Stage::Waiting => abandoned(&record.call, "the call was cut short, and changed nothing"),
        Stage::Started => interrupted_result(&record.call),
    }
}

/// The result of a call that may have started, and has none of its own.
pub(super) fn interrupted_result(call: &ToolCall) -> Message {
    abandoned(call, "the call was cut short; it may or may not have had its effect")
}

fn abandoned(call: &ToolCall, problem: &str) -> Message {
    Message::tool_result(
        call,
        &ToolOutput::error(problem).with_reason(ToolOutcome::Abandoned.as_str()),
    )
}
