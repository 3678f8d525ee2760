//! The model, as the loop sees it: messages and definitions in, one message out.

use std::fmt;
use std::sync::Arc;

use super::Message;
use super::text_stream::TextStream;
use crate::context::RunContext;
use crate::error::BoxError;
use crate::task::{RunReport, SharedReport, ToolDefinition, Usage};

/// A model that continues a conversation. [`OpenAiCompatible`](super::OpenAiCompatible) is one.
///
/// Needs the feature `chat`.
///
/// ```
/// use aist_client::HandlerResult;
/// use aist_client::chat::{ChatRequest, Completion, Message, Provider};
///
/// struct Parrot;
///
/// impl Provider for Parrot {
///     async fn complete(&self, request: ChatRequest) -> HandlerResult<Completion> {
///         let last = request.messages.last().ok_or("nothing was said")?;
///         Ok(Completion::new(Message::assistant(last.text())))
///     }
/// }
/// ```
pub trait Provider: Sync {
    /// Asks for the assistant's next message.
    ///
    /// # Errors
    ///
    /// Whatever kept the model from answering. An [`Error`](crate::Error) of this crate reaches the
    /// caller as it is, and any other as the source of
    /// [`ErrorKind::Provider`](crate::ErrorKind::Provider).
    fn complete(
        &self,
        request: ChatRequest,
    ) -> impl Future<Output = Result<Completion, BoxError>> + Send;

    /// The API that it speaks, such as `openai`, for the span's `gen_ai.provider.name`.
    fn provider_name(&self) -> Option<&str> {
        None
    }

    /// The model that it asks, for the span's name and its `gen_ai.request.model`.
    fn model_name(&self) -> Option<&str> {
        None
    }
}

/// One question to a [`Provider`].
///
/// Needs the feature `chat`.
#[derive(Clone)]
#[non_exhaustive]
pub struct ChatRequest {
    /// What the context policy chose to send.
    pub messages: Vec<Message>,
    /// The tools that the model may call.
    pub tools: Vec<ToolDefinition>,
    /// Which request of this [`execute`](super::execute) it is, counted from 1.
    pub iteration: u32,
    /// The run that asks, for a provider that makes HTTP requests on its behalf.
    pub(super) context: Arc<RunContext>,
    pub(super) text: Option<Arc<TextStream>>,
}

impl ChatRequest {
    /// A first request; for calling a provider without the loop.
    pub fn new(messages: Vec<Message>, tools: Vec<ToolDefinition>) -> Self {
        Self { messages, tools, iteration: 1, context: Arc::default(), text: None }
    }

    /// Whether the caller wants the text as it is generated; see
    /// [`ChatOptions::on_text`](super::ChatOptions::on_text).
    pub fn wants_text(&self) -> bool {
        self.text.is_some()
    }

    /// Shows the caller the next piece of the reply's text. If a provider never calls this, the
    /// caller is shown the whole text at the end.
    pub fn show_text(&self, piece: &str) {
        if let Some(text) = &self.text {
            text.show(piece);
        }
    }
}

impl fmt::Debug for ChatRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatRequest")
            .field("messages", &self.messages)
            .field("tools", &self.tools)
            .field("iteration", &self.iteration)
            .finish_non_exhaustive()
    }
}

/// An assistant's message, and what the provider said about it.
///
/// Needs the feature `chat`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Completion {
    /// The message.
    pub message: Message,
    /// Why the model stopped, such as `stop`. With `length`, the text was cut off. With `abort`,
    /// `content_filter` or the like, the server stopped the reply, and its calls are dropped.
    pub finish_reason: Option<String>,
    /// The tokens used, if the provider said. From [`execute`](super::execute), the sum over the
    /// requests for which it did.
    pub usage: Option<Usage>,
    pub(super) report: SharedReport,
}

impl Completion {
    /// A completion with no finish reason and no usage; set the fields that you know.
    pub fn new(message: Message) -> Self {
        Self { message, finish_reason: None, usage: None, report: SharedReport::default() }
    }

    /// The calls of the [`execute`](super::execute) that returned this. It is empty for any other completion.
    pub fn report(&self) -> &RunReport {
        self.report.get()
    }

    /// Whether the reply reached its limit of tokens.
    pub(crate) fn was_cut_off(&self) -> bool {
        self.ended_with(&["length", "max_tokens", "model_length"])
    }

    /// Whether the server stopped the reply, so that none of its calls can be trusted.
    pub(crate) fn was_aborted(&self) -> bool {
        self.ended_with(&[
            "abort",
            "aborted",
            "canceled",
            "cancelled",
            "timeout",
            "insufficient_system_resource",
            "content_filter",
            "safety",
            "sensitive",
            "recitation",
            "refusal",
        ])
    }

    fn ended_with(&self, reasons: &[&str]) -> bool {
        let own = self.finish_reason.as_deref().unwrap_or_default();
        reasons.iter().any(|reason| own.eq_ignore_ascii_case(reason))
    }
}
