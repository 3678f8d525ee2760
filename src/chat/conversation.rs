//! Everything that was said, in a form that can be stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Message;

/// The messages so far, oldest first. Save and load it with serde.
///
/// Needs the feature `chat`.
///
/// It also remembers the calls that are in doubt, until the user's next message, so that sending it again repeats
/// no side effect. One that is rebuilt from its [messages](Self::messages) has forgotten them.
///
/// ```
/// use aist_client::chat::{Conversation, Message};
///
/// let mut conversation = Conversation::new();
/// conversation.push(Message::user("Hello"));
///
/// let saved = serde_json::to_string(&conversation)?;
/// assert_eq!(serde_json::from_str::<Conversation>(&saved)?, conversation);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(expecting = "a conversation")]
pub struct Conversation {
    #[serde(default)]
    version: Version,
    pub(super) messages: Vec<Message>,
    /// The id of each call in doubt, by its idempotency key. The stored name has a prefix, so that it is none
    /// of the fields that an application has added.
    #[serde(rename = "aist_calls_in_doubt", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) calls_in_doubt: BTreeMap<String, String>,
    #[serde(flatten)]
    extra: Map<String, Value>,
}

impl Conversation {
    /// A conversation with no messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a message at the end.
    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// All messages, whatever a context policy chose to send.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }
}

impl FromIterator<Message> for Conversation {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        Self { messages: messages.into_iter().collect(), ..Self::default() }
    }
}

impl Extend<Message> for Conversation {
    fn extend<I: IntoIterator<Item = Message>>(&mut self, messages: I) {
        self.messages.extend(messages);
    }
}

/// The stored format's version. A later one is refused rather than misread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        if number == u32::from(Self) {
            return Ok(Self);
        }
        Err(format!(
            "the conversation has format version {number}; a newer aist-client may read it"
        ))
    }
}
