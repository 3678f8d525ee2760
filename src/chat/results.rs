//! The chat loop keeps the outputs of its calls, and their doubt, in the conversation itself.

use std::collections::HashMap;
use std::future::ready;
use std::mem;
use std::sync::{Mutex, MutexGuard};

use futures_util::future::BoxFuture;

use super::conversation::Conversation;
use super::message::Message;
use crate::context::RunId;
use crate::error::Result;
use crate::recovery::locked;
use crate::task::{ToolOutcome, ToolOutput};
use crate::tool::{CallPosition, CallRecord, CallStore, Deferral, Dispatcher, LedgerRound, Stage};

/// The calls that an earlier `execute` has left in doubt are a round of their own, before the first.
const TAKEN_OVER: u32 = 0;

/// A conversation, for as long as one `execute` works on it.
pub(super) struct ConversationStore<'a> {
    run_id: RunId,
    conversation: Mutex<&'a mut Conversation>,
    /// The idempotency keys of the calls that were taken over, in their order.
    earlier_keys: Vec<String>,
}

impl<'a> ConversationStore<'a> {
    /// Also returns the calls that are in doubt. Those from before the user's last message are forgotten.
    pub(super) fn open(
        conversation: &'a mut Conversation,
        tools: &Dispatcher<'_>,
        run_id: RunId,
    ) -> (Self, LedgerRound) {
        let stored = mem::take(&mut conversation.calls_in_doubt);
        let mut keys: HashMap<_, _> = stored.into_iter().map(|(key, id)| (id, key)).collect();
        let mut turns = conversation.messages.rsplit(|message| message.role() == "user");
        let turn = turns.next().filter(|_| !keys.is_empty());
        let (mut calls, mut earlier_keys) = (Vec::new(), Vec::new());
        // Backwards, since a loaded conversation can have an older call with the same id and no result.
        for mut call in turn.into_iter().flatten().flat_map(Message::tool_calls).rev() {
            if let Some((id, key)) = keys.remove_entry(&call.id) {
                conversation.calls_in_doubt.insert(key.clone(), id);
                earlier_keys.push(key);
                // As text, so that only one of them at a time takes the memory of parsed JSON.
                if !call.arguments.is_string() {
                    call.arguments = call.arguments.to_string().into();
                }
                calls.push(call);
            }
        }
        calls.reverse();
        earlier_keys.reverse();
        let mut round = tools.new_round(TAKEN_OVER, calls);
        for record in &mut round.records {
            record.stage = Stage::InDoubt(interrupted());
        }
        (Self { run_id, conversation: Mutex::new(conversation), earlier_keys }, round)
    }

    pub(super) fn conversation(&self) -> MutexGuard<'_, &'a mut Conversation> {
        locked(&self.conversation)
    }

    /// Adds a result for each call before any runs, so that the conversation is valid to send whenever
    /// the loop ends.
    pub(super) fn add_results(&self, round: &LedgerRound) {
        self.conversation().extend(round.records.iter().map(result_message));
    }
}

impl CallStore for ConversationStore<'_> {
    fn idempotency_key(&self, first_try: CallPosition) -> String {
        match self.earlier_keys.get(first_try.index) {
            Some(key) if first_try.round == TAKEN_OVER => key.clone(),
            _ => first_try.idempotency_key(self.run_id),
        }
    }

    fn save(
        &self,
        round: &LedgerRound,
        record: &CallRecord,
        _: Option<&Deferral>,
    ) -> BoxFuture<'static, Result<()>> {
        let mut conversation = self.conversation();
        // The round's results are the last messages.
        let first = conversation.messages.len().saturating_sub(round.records.len());
        if let Some(message) = conversation.messages.get_mut(first + record.position.index) {
            *message = result_message(record);
        }
        let key = self.idempotency_key(record.first_try());
        if record.stage.is_in_doubt() {
            conversation.calls_in_doubt.entry(key).or_insert_with(|| record.call.id.clone());
        } else {
            conversation.calls_in_doubt.remove(&key);
        }
        Box::pin(ready(Ok(())))
    }
}

/// What the model reads of the call if the loop ends now.
fn result_message(record: &CallRecord) -> Message {
    let output = match &record.stage {
        Stage::Answered(output) | Stage::InDoubt(output) | Stage::Deferred(output) => output,
        Stage::Waiting => &abandoned("the call was cut short, and changed nothing"),
        Stage::Started => &interrupted(),
    };
    Message::tool_result(&record.call, output)
}

/// The output of a call that may have started, and has none of its own.
pub(super) fn interrupted() -> ToolOutput {
    abandoned("the call was cut short; it may or may not have had its effect")
}

fn abandoned(problem: &str) -> ToolOutput {
    ToolOutput::error(problem).with_reason(ToolOutcome::Abandoned.as_str())
}
