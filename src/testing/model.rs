//! Lets a chat model take the fake assistant's steps.

use std::sync::Arc;

use super::script::Step;
use super::{FakeTask, Script};
use crate::chat::{BoxedProvider, ChatRequest, Message, Provider, repair};
use crate::error::with_causes;
use crate::task::Item;

impl Script {
    /// A script whose calls and answer come from a chat model, so that tools can be developed against
    /// a local one.
    ///
    /// Needs the features `testing` and `chat`.
    ///
    /// The model gets the text of the request's turns and input, the request's tools, and their
    /// results. Its failure fails the task with the cause, and a cancel drops its request.
    ///
    /// ```no_run
    /// use aist_client::chat::OpenAiCompatible;
    /// use aist_client::testing::{FakeService, Script};
    ///
    /// # #[tokio::main] async fn main() -> aist_client::Result<()> {
    /// let model = OpenAiCompatible::builder("http://localhost:11434/v1", "qwen3").build()?;
    /// let service = FakeService::start(Script::from_provider(model)).await;
    /// # Ok(()) }
    /// ```
    pub fn from_provider(provider: impl Provider + Send + 'static) -> Self {
        let provider = BoxedProvider::new(provider);
        Self::new().then(move |task| ask(provider.clone(), task, opening(task)))
    }
}

fn ask(provider: BoxedProvider, task: &FakeTask, messages: Vec<Message>) -> Script {
    let mut request = ChatRequest::new(messages, task.request.client_tools.clone());
    request.iteration += u32::try_from(task.rounds.len()).unwrap_or_default();
    Script::new().step(Step::WaitFor(Arc::new(move || {
        Box::pin(next_steps(provider.clone(), request.clone()))
    })))
}

async fn next_steps(provider: BoxedProvider, request: ChatRequest) -> Script {
    let ChatRequest { mut messages, tools, .. } = request.clone();
    let mut reply = match provider.complete(request).await {
        Ok(reply) => reply,
        Err(error) => {
            return Script::new().fail(format!("the model failed: {}", with_causes(&*error)));
        }
    };
    let was_cut_off = reply.was_cut_off();
    let calls = repair(&mut reply, &messages, &tools);
    if calls.is_empty() {
        let message = reply.message;
        return Script::new().reply(message.refusal().map_or_else(|| message.text(), Into::into));
    }
    // On the wire, blank arguments mean that there are none.
    if was_cut_off && calls.iter().any(|call| call.arguments == "") {
        return Script::new().fail("the model failed: its reply was cut off in a call");
    }
    messages.push(reply.message);
    Script::new().calls(calls.clone()).then(move |task| {
        let results = task.rounds.last().into_iter().flat_map(|round| &round.results);
        let answers = calls.iter().filter_map(|call| {
            let result = results.clone().find(|result| result.id == call.id)?;
            Some(Message::tool_result(call, &result.output))
        });
        ask(provider.clone(), task, messages.iter().cloned().chain(answers).collect())
    })
}

fn opening(task: &FakeTask) -> Vec<Message> {
    let earlier = task.request.turns.iter().flat_map(|turn| {
        [Message::user(text_of(turn.input())), Message::assistant(text_of(turn.output()))]
    });
    earlier.chain([Message::user(task.question())]).collect()
}

fn text_of(items: impl Iterator<Item = Item>) -> String {
    items.filter_map(|item| item.text().map(str::to_owned)).collect::<Vec<_>>().join("\n")
}
