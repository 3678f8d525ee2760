//! The same tools on any chat-completions model (feature `chat`).
//!
//! [`execute`] runs the tool loop in this process, with the validation, guards, events, deadline
//! and token of [`run_task`](crate::Client::run_task).
//!
//! ```no_run
//! use aist_client::Tool;
//! use aist_client::chat::{self, ChatOptions, Conversation, Message, OpenAiCompatible};
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! let provider = OpenAiCompatible::builder("http://localhost:11434/v1", "qwen3").build()?;
//! let clock = Tool::typed("get_time", "The current time.", |(): ()| async { "12:00" });
//! let mut conversation = Conversation::from_iter([Message::user("What time is it?")]);
//!
//! let reply = chat::execute(&provider, &mut conversation, ChatOptions::new().tools([clock])).await?;
//! println!("{}", reply.message.text());
//! # Ok(()) }
//! ```
//!
//! # Odd replies
//!
//! | The provider sends | What happens |
//! |---|---|
//! | `arguments` as an object | Accepted, and sent back as a string |
//! | `arguments` cut off, blank at the token limit, or not an object | The handler does not run, the model gets a tool error, and `{}` is sent back |
//! | A call id that is empty, `null` or already used | A new id, in both the call and its result |
//! | `tool_calls: []`, or neither content nor calls | The list is dropped, and the content is `""` |
//! | Fields of its own, such as `reasoning_content` | Kept, and sent back unchanged |
//! | An unknown name such as `multi_tool_use.parallel` | A tool error; the name is sent back in letters, digits, `_` and `-` |
//! | Calls in a later choice, or in `function_call` | They run, unless `n` asked for alternatives |
//! | Calls in a reply that ended with `content_filter` or `abort` | They do not run |
//! | The pieces of a streamed call, repeated or numbered oddly | The call runs once |
//! | A minor field of the wrong type | Passed over |
//! | An error with the status 200, or inside a choice | `ErrorKind::Api`, retried like the status that it names |
//!
//! A `tool_choice` that forces a call is sent only in the first request of each `execute`. Its `allowed_tools`
//! apply to all requests.
//!
//! Strict servers refuse an empty answer, and a user's message right after a tool result. So the request has the
//! answer `(no answer)` in both places. If a loaded conversation has a call with no result, the request has a tool
//! error for it, and a result with no call is left out. Your conversation is not changed.
//!
//! A tool error goes to the model as `{"error": …, "reason": …}`. A failed request is not retried after its own
//! timeout, a spent quota or an exceeded context. The headers `retry-after-ms` and `x-should-retry` are honoured.

mod boxed;
mod budget;
mod conversation;
mod cycle;
mod message;
mod openai;
mod options;
mod pairing;
mod provider;
mod repair;
mod results;
mod text_stream;

pub use crate::task::Usage;
pub use boxed::BoxedProvider;
pub use budget::{ContextPolicy, TokenBudget};
pub use conversation::Conversation;
pub use cycle::execute;
pub use message::Message;
pub use openai::{OpenAiCompatible, OpenAiCompatibleBuilder};
pub use options::ChatOptions;
pub use provider::{ChatRequest, Completion, Provider};
#[cfg(feature = "testing")]
pub(crate) use repair::repair;
