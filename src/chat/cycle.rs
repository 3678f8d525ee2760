//! The tool loop: ask, run the calls, ask again.

use std::sync::Arc;

use tracing::Instrument;

use super::repair::repair;
use super::results::ResultMessages;
use super::{ChatOptions, ChatRequest, Completion, Conversation, Provider, Usage};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::event::Event;
use crate::run_context::RunContext;
use crate::tool::{Dispatcher, OnDefer, Round};

/// Asks `provider`, runs the calls in its reply, and asks again, until a reply has no calls.
///
/// Every reply and result is added to `conversation`. However this ends, even by being dropped, the
/// conversation is valid to send again: calls that finished keep their results, and the others get a
/// tool error with the reason `abandoned`.
///
/// ```
/// use aist_client::chat::{self, ChatOptions, Conversation, Message};
/// # use aist_client::chat::{ChatRequest, Completion, Provider};
/// # struct Greeter;
/// # impl Provider for Greeter {
/// #     async fn complete(&self, _: ChatRequest) -> aist_client::HandlerResult<Completion> {
/// #         Ok(Completion::new(Message::assistant("Hello!")))
/// #     }
/// # }
///
/// # #[tokio::main] async fn main() -> aist_client::Result<()> {
/// # let provider = Greeter;
/// let mut conversation = Conversation::from_iter([Message::user("Say hello.")]);
/// let reply = chat::execute(&provider, &mut conversation, ChatOptions::new()).await?;
/// assert_eq!(conversation.messages().last(), Some(&reply.message));
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// - [`MaxIterations`](ErrorKind::MaxIterations), after the last reply's calls have run.
/// - [`Timeout`](ErrorKind::Timeout) and [`Cancelled`](ErrorKind::Cancelled).
/// - The provider's or the context policy's error.
/// - [`InvalidTool`](ErrorKind::InvalidTool), before anything is sent.
/// - [`Handler`](ErrorKind::Handler) and [`MissingToolHandler`](ErrorKind::MissingToolHandler), only
///   if [`report_faults_to_model`](ChatOptions::report_faults_to_model) is off.
pub async fn execute(
    provider: &impl Provider,
    conversation: &mut Conversation,
    options: ChatOptions,
) -> Result<Completion> {
    let tools = Dispatcher::new(&options.shared, &[])?;
    let context = Arc::new(RunContext::new(options.shared.controls.clone()));
    let cycle = cycle(provider, conversation, &tools, &options, &context);
    context.until_stopped(cycle).instrument(tracing::info_span!("chat")).await
}

async fn cycle(
    provider: &impl Provider,
    conversation: &mut Conversation,
    tools: &Dispatcher<'_>,
    options: &ChatOptions,
    context: &Arc<RunContext>,
) -> Result<Completion> {
    let mut usage = None;
    for iteration in 1..=options.max_iterations {
        let request = request(conversation, options, iteration, context)?;
        let offered = request.tools.clone();
        let reply = provider.complete(request).await;
        let mut reply = reply.map_err(|error| own_or(ErrorKind::Provider {}, error))?;
        usage = usage.into_iter().chain(reply.usage).reduce(Usage::plus);
        let calls = repair(&mut reply, conversation.messages(), &offered);
        conversation.push(reply.message.clone());
        if calls.is_empty() {
            return Ok(Completion { usage, ..reply });
        }
        let round =
            Round { number: iteration, calls: &calls, run: context, on_defer: OnDefer::Fail };
        tools.answer(round, &ResultMessages::add_to(conversation, round)).await?;
        context.emit(|origin| Event::ResultsSent { origin, round: iteration, count: calls.len() });
    }
    Err(Error::new(ErrorKind::MaxIterations { limit: options.max_iterations }))
}

fn request(
    conversation: &Conversation,
    options: &ChatOptions,
    iteration: u32,
    context: &Arc<RunContext>,
) -> Result<ChatRequest> {
    let tools: Vec<_> = options.shared.tools.definitions().collect();
    let messages = match &options.context_policy {
        Some(policy) => policy
            .select(conversation.messages(), &tools)
            .map_err(|error| own_or(ErrorKind::ContextPolicy {}, error))?,
        None => conversation.messages().to_vec(),
    };
    Ok(ChatRequest { messages, tools, iteration, context: Arc::clone(context) })
}

/// The error itself if it is this crate's, or else one of `kind` that has it as its source.
fn own_or(kind: ErrorKind, error: BoxError) -> Error {
    error.downcast().map_or_else(|foreign| Error::new(kind).caused_by(foreign), |own| *own)
}
