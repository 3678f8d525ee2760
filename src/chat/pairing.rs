//! Gives each call exactly one result, right after it. Servers refuse anything else.

use std::collections::VecDeque;

use super::message::Message;
use super::results::interrupted;

/// A conversation that was saved in the middle of a round, or trimmed by hand, can lack either half.
pub(super) fn with_paired_results(messages: Vec<Message>) -> Vec<Message> {
    let mut paired = Vec::with_capacity(messages.len());
    // The calls that have had no result yet: each one's id, and the position of its stand-in.
    let mut unanswered: VecDeque<(String, usize)> = VecDeque::new();
    for message in messages {
        if message.role() == "tool" {
            let id = message.tool_call_id().unwrap_or_default();
            let call = unanswered.iter().position(|(unanswered, _)| unanswered == id);
            if let Some(stand_in) = call.and_then(|call| paired.get_mut(unanswered.remove(call)?.1))
            {
                *stand_in = message;
            }
            continue;
        }
        let calls = message.tool_calls();
        paired.push(message);
        if !calls.is_empty() {
            // A later round may use an id again.
            unanswered.clear();
        }
        for call in calls {
            unanswered.push_back((call.id.clone(), paired.len()));
            paired.push(Message::tool_result(&call, &interrupted()));
        }
    }
    paired
}
