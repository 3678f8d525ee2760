//! A scripted chat-completions server.

use aist_client::chat::{Conversation, Message, OpenAiCompatible, OpenAiCompatibleBuilder};
use serde_json::{Value, json};
use wiremock::matchers::{method, path};
use wiremock::{Mock, MockServer};

use super::{bodies, in_turn, json_reply, mock_server, quick_retries};

/// A server that gives each of `replies` in turn, and the last one for ever.
pub(crate) async fn model(
    replies: impl IntoIterator<Item = Value>,
) -> (MockServer, OpenAiCompatible) {
    let server = mock_server().await;
    let replies = in_turn(replies.into_iter().map(|reply| json_reply(200, &reply)));
    Mock::given(method("POST"))
        .and(path("/v1/chat/completions"))
        .respond_with(replies)
        .mount(&server)
        .await;
    let provider = provider_for(&server).build().unwrap();
    (server, provider)
}

pub(crate) fn provider_for(server: &MockServer) -> OpenAiCompatibleBuilder {
    OpenAiCompatible::builder(format!("{}/v1", server.uri()), "m").retry_policy(quick_retries())
}

pub(crate) fn reply(message: &Value, finish_reason: &str) -> Value {
    json!({ "choices": [{ "message": message, "finish_reason": finish_reason }] })
}

pub(crate) fn says(text: &str) -> Value {
    reply(&json!({ "role": "assistant", "content": text }), "stop")
}

pub(crate) fn asks(calls: &[Value]) -> Value {
    reply(&json!({ "role": "assistant", "content": null, "tool_calls": calls }), "tool_calls")
}

pub(crate) fn call(id: impl Into<Value>, name: &str, arguments: impl Into<Value>) -> Value {
    json!({ "id": id.into(), "type": "function", "function": { "name": name, "arguments": arguments.into() } })
}

pub(crate) fn hello() -> Conversation {
    Conversation::from_iter([Message::user("Hello")])
}

pub(crate) async fn sent(server: &MockServer) -> Vec<Value> {
    bodies(server, "/chat/completions").await
}

/// The texts of the tool results, after checking that each follows its own call.
pub(crate) fn results(conversation: &Conversation) -> Vec<String> {
    let mut messages = conversation.messages().iter();
    let mut texts = Vec::new();
    while let Some(message) = messages.next() {
        assert_ne!(message.role(), "tool", "a result has no call: {conversation:?}");
        for call in message.tool_calls() {
            let result = messages.next().expect("a call has no result");
            assert_eq!((result.role(), result.tool_call_id()), ("tool", Some(&*call.id)));
            texts.push(result.text());
        }
    }
    texts
}
