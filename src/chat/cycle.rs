//! The tool loop: ask, run the calls, ask again.

use std::sync::Arc;

use tracing::Instrument;

use super::pairing::with_paired_results;
use super::repair::repair;
use super::results::ConversationStore;
use super::text_stream::TextStream;
use super::{ChatOptions, ChatRequest, Completion, Conversation, Message, Provider, Usage};
use crate::context::{Event, RunContext, telemetry};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::task::ToolDefinition;
use crate::tool::{Dispatcher, Ledger, Round};

/// Asks `provider`, runs the calls in its reply, and asks again, until a reply has no calls.
///
/// Needs the feature `chat`.
///
/// Every reply and result is added to `conversation`. However this ends, even by being dropped, the
/// conversation is valid to send again: calls that finished keep their results, and the others get a
/// tool error with the reason `abandoned`. A call that is left [in doubt](crate::RunReport::calls_in_doubt) stays so
/// until the user's next message, so sending the conversation again does not repeat its effect.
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
///   with [`report_faults_to_model(false)`](ChatOptions::report_faults_to_model).
///
/// [`Error::usage`] has the tokens that were used until then, and [`Error::report`] the calls.
pub async fn execute(
    provider: &impl Provider,
    conversation: &mut Conversation,
    options: ChatOptions,
) -> Result<Completion> {
    let tools = Dispatcher::new(&options.shared, &options.client_tools)?;
    let context = Arc::new(RunContext::new(options.shared.controls.clone()));
    let span = telemetry::chat_span(provider.provider_name());
    let mut usage = None;
    let (store, in_doubt) = ConversationStore::open(conversation, &tools, context.id);
    let mut ledger = span.in_scope(|| tools.take_over(vec![in_doubt], &context, &store));
    let cycle = cycle(provider, &store, &tools, &options, &context, &mut ledger, &mut usage);
    let outcome = context.until_stopped(cycle).instrument(span.clone()).await;
    telemetry::record_usage(&span, usage);
    let report = context.reporter.report();
    match outcome {
        Ok(reply) => Ok(Completion { usage, report, ..reply }),
        Err(error) => {
            telemetry::record_error(&span, &error);
            let error = error.with_unfinished_calls(ledger.unfinished_calls());
            Err(error.with_usage(usage).with_report(report))
        }
    }
}

/// Adds to `ledger` and `usage` as it goes, since it may be dropped at any point.
async fn cycle(
    provider: &impl Provider,
    store: &ConversationStore<'_>,
    tools: &Dispatcher<'_>,
    options: &ChatOptions,
    context: &Arc<RunContext>,
    ledger: &mut Ledger,
    usage: &mut Option<Usage>,
) -> Result<Completion> {
    let offered: Vec<_> =
        options.client_tools.iter().cloned().chain(options.shared.tools.definitions()).collect();
    for iteration in 1..=options.max_iterations {
        let request = ChatRequest {
            messages: with_paired_results(select(&store.conversation(), options, &offered)?),
            tools: offered.clone(),
            iteration,
            context: Arc::clone(context),
            text: options.on_text.clone().map(TextStream::new),
        };
        let mut reply = ask(provider, request).await?;
        *usage = usage.take().into_iter().chain(reply.usage).reduce(Usage::plus);
        let calls = repair(&mut reply, store.conversation().messages(), &offered);
        store.conversation().push(reply.message.clone());
        if calls.is_empty() {
            return Ok(reply);
        }
        let count = calls.len();
        ledger.push(tools.new_round(iteration, calls));
        store.add_results(&ledger.latest);
        Round::new(tools, context, store, ledger, None).answer().await?;
        context.emit(|origin| Event::ResultsSent { origin, round: iteration, count });
    }
    Err(Error::new(ErrorKind::MaxIterations { limit: options.max_iterations }))
}

fn select(
    conversation: &Conversation,
    options: &ChatOptions,
    tools: &[ToolDefinition],
) -> Result<Vec<Message>> {
    match &options.context_policy {
        Some(policy) => policy
            .select(conversation.messages(), tools)
            .map_err(|error| as_own_error(ErrorKind::ContextPolicy {}, error)),
        None => Ok(conversation.messages().to_vec()),
    }
}

async fn ask(provider: &impl Provider, request: ChatRequest) -> Result<Completion> {
    let span = telemetry::chat_request_span(provider.provider_name(), provider.model_name());
    let text = request.text.clone();
    let reply = provider.complete(request).instrument(span.clone()).await;
    let reply = reply
        .map_err(|error| as_own_error(ErrorKind::Provider {}, error))
        .inspect_err(|error| telemetry::record_error(&span, error))?;
    telemetry::record_usage(&span, reply.usage);
    telemetry::record_finish_reason(&span, reply.finish_reason.as_deref());
    if let Some(text) = text.filter(|text| !text.has_begun()) {
        text.show(&reply.message.text());
    }
    Ok(reply)
}

/// The error itself if it is this crate's, or else one of `kind` that has it as its source.
fn as_own_error(kind: ErrorKind, error: BoxError) -> Error {
    error.downcast().map_or_else(|foreign| Error::new(kind).caused_by(foreign), |own| *own)
}
