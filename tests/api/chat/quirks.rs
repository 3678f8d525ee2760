//! Replies that real servers give, and that they would refuse if they were sent back as they came.

use std::collections::HashSet;

use aist_client::chat::{ChatOptions, Completion, Conversation, Message, execute};
use serde_json::{Value, json};

use crate::support::chat::*;
use crate::support::*;

struct Played {
    reply: Completion,
    conversation: Conversation,
    runs: Vec<Value>,
    /// The model's first message, as the last request had it.
    replayed: Value,
}

async fn play(replies: &[Value]) -> Played {
    let (server, provider) = model(replies.iter().cloned().chain([says("Done.")])).await;
    let (tool, runs) = work_tool();
    let mut conversation = hello();
    let reply =
        execute(&provider, &mut conversation, ChatOptions::new().tools([tool])).await.unwrap();
    let replayed = sent(&server).await.pop().unwrap()["messages"][1].clone();
    Played { reply, conversation, runs: runs.entries(), replayed }
}

#[tokio::test]
async fn the_loop_goes_on_exactly_when_there_are_calls() {
    let with_calls = json!({ "tool_calls": [call("c1", "work", "{}")] });
    assert_eq!(play(&[reply(&with_calls, "stop")]).await.runs.len(), 1);
    for (calls, finish_reason) in [(json!([]), "tool_calls"), (Value::Null, "length")] {
        let played =
            play(&[reply(&json!({ "content": null, "tool_calls": calls }), finish_reason)]).await;
        assert_eq!(played.reply.finish_reason.as_deref(), Some(finish_reason));
        assert_eq!(played.conversation.messages()[1], Message::assistant(""));
    }
}

#[tokio::test]
async fn arguments_in_any_readable_form_are_replayed_as_a_string() {
    for (given, read) in [
        (json!({ "n": 1 }), json!({ "n": 1 })),
        (json!(r#""{\"n\":1}""#), json!({ "n": 1 })),
        (json!(""), json!({})),
        (Value::Null, json!({})),
    ] {
        let played = play(&[asks(&[call("c1", "work", given)])]).await;
        assert_eq!(played.replayed["tool_calls"][0]["function"]["arguments"], read.to_string());
        assert_eq!(played.runs, [read]);
    }
}

#[tokio::test]
async fn cut_off_arguments_run_nothing_and_are_replayed_as_valid_json() {
    let played = play(&[asks(&[call("c1", "work", "{\"city\":")])]).await;
    assert!(played.runs.is_empty());
    assert_mentions(&results(&played.conversation)[0], &["invalid_arguments"]);
    assert_eq!(played.replayed["tool_calls"][0]["function"]["arguments"], "{}");
}

#[tokio::test]
async fn empty_null_and_equal_ids_become_unique() {
    let ids = [json!(""), Value::Null, json!("a"), json!("a"), json!("call00001")];
    let round = asks(&ids.map(|id| call(id, "work", "{}")));
    let played = play(&[round.clone(), round]).await;
    assert_eq!(results(&played.conversation).len(), 10);
    let ids: HashSet<_> =
        played.conversation.messages().iter().filter_map(Message::tool_call_id).collect();
    assert!(ids.len() == 10 && ids.contains("a") && !ids.contains(""), "{ids:?}");
}

#[tokio::test]
async fn a_call_that_is_not_even_an_object_gets_a_result() {
    let played = play(&[asks(&[json!(7)])]).await;
    assert_mentions(&results(&played.conversation)[0], &["unknown_tool"]);
}

#[tokio::test]
async fn provider_fields_are_replayed_unchanged() {
    let mut signed = call("c1", "work", "{ }");
    signed["extra_content"] = json!({ "signature": "abc" });
    let message = json!({ "role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [signed] });
    assert_eq!(play(&[reply(&message, "tool_calls")]).await.replayed, message);
}

#[tokio::test]
async fn blank_arguments_at_the_token_limit_were_cut_off() {
    let calls = [call("c1", "work", ""), call("c2", "work", "")];
    let played = play(&[reply(&json!({ "tool_calls": calls }), "length")]).await;
    assert_eq!(played.runs.len(), 1);
    assert_mentions(&results(&played.conversation)[1], &["invalid_arguments", "cut off"]);
}

#[tokio::test]
async fn a_call_is_replayed_as_it_was_read_under_a_name_that_any_server_takes() {
    let long = "é".repeat(70);
    let calls = ["functions.work", "multi_tool_use.parallel", &long];
    let played = play(&[asks(&calls.map(|name| call(name, name, "{\"n\": 1,}")))]).await;
    let replayed = |index: usize| &played.replayed["tool_calls"][index]["function"];
    assert_eq!(*replayed(0), json!({ "name": "work", "arguments": "{\"n\":1}" }));
    assert_eq!(replayed(1)["name"], "multi_tool_use_parallel");
    assert_eq!(replayed(2)["name"], "_".repeat(64));
    assert_eq!(played.runs, [json!({ "n": 1 })]);
    assert_mentions(&results(&played.conversation)[1], &["unknown_tool"]);
}

#[tokio::test]
async fn a_call_outside_a_list_runs() {
    let function = json!({ "name": "work", "arguments": "{}" });
    for message in
        [json!({ "function_call": function }), json!({ "tool_calls": call("c1", "work", "{}") })]
    {
        assert_eq!(play(&[reply(&message, "stop")]).await.runs.len(), 1);
    }
}

#[tokio::test]
async fn what_is_sent_has_no_user_right_after_a_result_and_no_empty_answer() {
    let (server, provider) = model([says("Done.")]).await;
    let mut conversation: Conversation = serde_json::from_value(json!({ "messages": [
        { "role": "assistant", "tool_calls": [call("x", "work", "{}")] },
        { "role": "tool", "content": "r", "tool_call_id": "x" },
        { "role": "user", "content": "Never mind." },
        { "role": "assistant", "content": "" },
        { "role": "user", "content": "Well?" },
    ] }))
    .unwrap();
    execute(&provider, &mut conversation, ChatOptions::new()).await.unwrap();
    let messages: Vec<Message> =
        serde_json::from_value(sent(&server).await[0]["messages"].take()).unwrap();
    let roles: Vec<_> = messages.iter().map(Message::role).collect();
    assert_eq!(roles, ["assistant", "tool", "assistant", "user", "assistant", "user"]);
    assert!(messages[1..].iter().all(|message| !message.text().is_empty()));
    assert_eq!(conversation.messages().len(), 6);
}
