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
