//! The chat loop's ledger, which is the conversation itself.

use std::sync::Mutex;
use std::time::Duration;

use super::{Conversation, Message};
use crate::context::ToolOutcome;
use crate::error::Result;
use crate::lease::{CallPosition, CallResult, idempotency_key};
use crate::recovery::locked;
use crate::task::ToolOutput;
use crate::tool::{Round, RoundLedger};

/// The messages that answer one round of calls.
pub(super) struct ResultMessages<'a> {
    round: Round<'a>,
    messages: Mutex<&'a mut [Message]>,
}

impl<'a> ResultMessages<'a> {
    /// Gives each call a placeholder result before any runs, so that the conversation is valid to
    /// send whenever the loop ends.
    pub(super) fn add_to(conversation: &'a mut Conversation, round: Round<'a>) -> Self {
        let unfinished =
            ToolOutput::error("the call was cut short; it may or may not have had its effect")
                .with_reason(ToolOutcome::Abandoned.as_str());
        let first = conversation.messages.len();
        conversation.extend(round.calls.iter().map(|call| Message::tool_result(call, &unfinished)));
        Self { round, messages: Mutex::new(conversation.messages.split_at_mut(first).1) }
    }
}

impl RoundLedger for ResultMessages<'_> {
    fn idempotency_key(&self, index: usize) -> String {
        idempotency_key(self.round.run.id, CallPosition { round: self.round.number, index })
    }

    async fn start(&self, _: usize, _: Duration) -> Result<()> {
        Ok(())
    }

    async fn finish(&self, index: usize, result: &CallResult) -> Result<()> {
        let mut messages = locked(&self.messages);
        if let (Some(call), Some(message)) = (self.round.calls.get(index), messages.get_mut(index))
        {
            *message = Message::tool_result(call, &result.output);
        }
        Ok(())
    }
}
