//! Chooses the part of a conversation that is sent.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Message;
use crate::error::{BoxError, Error, ErrorKind};
use crate::task::ToolDefinition;

/// What a model charges for an image does not depend on the length of its data URL.
const TOKENS_PER_IMAGE: usize = 1000;

/// Chooses what is sent, before every request. The conversation itself keeps everything.
///
/// Needs the feature `chat`.
///
/// [`TokenBudget`] is one. A policy of your own must keep each call with its result.
pub trait ContextPolicy: Send + Sync {
    /// The messages to send, out of the whole conversation. `tools` will go with them.
    ///
    /// # Errors
    ///
    /// If nothing fit to send can be made. An [`Error`] of this crate reaches the caller as it is,
    /// and any other as the source of [`ErrorKind::ContextPolicy`].
    fn select(
        &self,
        messages: &[Message],
        tools: &[ToolDefinition],
    ) -> Result<Vec<Message>, BoxError>;
}

/// Drops the oldest turns until the rest fits a number of tokens.
///
/// Needs the feature `chat`.
///
/// A turn is a user's message and all that follows it, so a call is never parted from its result.
/// System messages, the tools' definitions and the current turn are always sent. If they do not fit,
/// the error is [`ErrorKind::ContextOverflow`].
///
/// ```
/// use aist_client::chat::{ChatOptions, TokenBudget};
///
/// // Leave room in the model's window for its reply.
/// let options = ChatOptions::new().context_policy(TokenBudget::new(3000));
/// ```
#[derive(Clone)]
#[must_use]
pub struct TokenBudget {
    max_tokens: usize,
    estimator: Arc<dyn Fn(&str) -> usize + Send + Sync>,
}

impl TokenBudget {
    /// A budget that estimates one token per three bytes, and 1,000 per image.
    pub fn new(max_tokens: usize) -> Self {
        Self { max_tokens, estimator: Arc::new(|json| json.len().div_ceil(3)) }
    }

    /// Counts tokens with `estimator`, which gets the JSON text of one message or one definition.
    pub fn estimator(mut self, estimator: impl Fn(&str) -> usize + Send + Sync + 'static) -> Self {
        self.estimator = Arc::new(estimator);
        self
    }

    fn cost(&self, parts: impl IntoIterator<Item: serde::Serialize>) -> usize {
        parts
            .into_iter()
            .map(|part| {
                let mut part = json!(part);
                let images = remove_images(&mut part);
                (self.estimator)(&part.to_string()).saturating_add(images * TOKENS_PER_IMAGE)
            })
            .fold(0, usize::saturating_add)
    }
}

impl ContextPolicy for TokenBudget {
    fn select(
        &self,
        messages: &[Message],
        tools: &[ToolDefinition],
    ) -> Result<Vec<Message>, BoxError> {
        let is_system = |message: &Message| matches!(message.role(), "system" | "developer");
        let cost_of_turn =
            |turn: &[Message]| self.cost(turn.iter().filter(|message| !is_system(message)));
        let mut turns = turns(messages).into_iter().rev();
        let current = turns.next().unwrap_or_default();

        let system = self.cost(messages.iter().filter(|message| is_system(message)));
        let needed = system.saturating_add(self.cost(tools)).saturating_add(cost_of_turn(current));
        let Some(mut room) = self.max_tokens.checked_sub(needed) else {
            return Err(
                Error::new(ErrorKind::ContextOverflow { needed, budget: self.max_tokens }).into()
            );
        };
        let mut first_kept = messages.len() - current.len();
        for turn in turns {
            let Some(rest) = room.checked_sub(cost_of_turn(turn)) else { break };
            room = rest;
            first_kept -= turn.len();
        }
        let (old, kept) = messages.split_at(first_kept);
        Ok(old.iter().filter(|message| is_system(message)).chain(kept).cloned().collect())
    }
}

/// Splits the messages where the user speaks, but never between a call and its result.
fn turns(messages: &[Message]) -> Vec<&[Message]> {
    let mut turns = Vec::new();
    let mut rest = messages;
    let mut awaits_call = false;
    for (index, message) in messages.iter().enumerate().rev() {
        match message.role() {
            "tool" => awaits_call = true,
            "assistant" if !message.tool_calls().is_empty() => awaits_call = false,
            "user" if !awaits_call => {
                let (earlier, turn) = rest.split_at(index);
                turns.push(turn);
                rest = earlier;
            }
            _ => {}
        }
    }
    turns.extend((!rest.is_empty()).then_some(rest));
    turns.reverse();
    turns
}

/// Takes the images out of `message`, and returns how many there were.
fn remove_images(message: &mut Value) -> usize {
    let Some(Value::Array(parts)) = message.get_mut("content") else { return 0 };
    let count = parts.len();
    parts.retain(|part| part.get("image_url").is_none());
    count - parts.len()
}

impl fmt::Debug for TokenBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenBudget").field("max_tokens", &self.max_tokens).finish_non_exhaustive()
    }
}
