//! A call stays in doubt when its conversation is sent again, until the user's next message.

use aist_client::ToolOutcome::{Abandoned, Content, Refused};
use aist_client::chat::{ChatOptions, Completion, Conversation, Message, execute};
use aist_client::{CancellationToken, Resolution, Tool, ToolCall};
use serde_json::json;

use crate::support::bank::{Try, keys_in_doubt, outcomes, paying_tool};
use crate::support::chat::*;
use crate::support::*;

/// The model calls `work`, and then the provider fails.
async fn fail_after_a_call(conversation: &mut Conversation, tool: &Tool) {
    let refusal = json!({ "error": { "message": "no credit" } });
    let (_server, provider) = model([asks(&[call("a", "work", r#"{"n": 1}"#)]), refusal]).await;
    execute(&provider, conversation, ChatOptions::new().tools([tool.clone()])).await.unwrap_err();
}

/// The model repeats that call, in another spelling, and answers.
async fn repeat_the_call(conversation: &mut Conversation, tool: &Tool) -> Completion {
    let repeat = asks(&[call("a", "Work", r#"{"n": 1.0}"#)]);
    let (server, provider) = model([repeat, says("Done.")]).await;
    let options = ChatOptions::new().tools([tool.clone()]);
    let reply = execute(&provider, conversation, options).await.unwrap();
    let key = &reply.report().calls()[0].idempotency_key;
    assert!(!json!(sent(&server).await).to_string().contains(key));
    reply
}

fn saved_and_loaded(conversation: &Conversation) -> Conversation {
    serde_json::from_str(&serde_json::to_string(conversation).unwrap()).unwrap()
}

#[tokio::test]
async fn a_repeat_is_refused_however_often_the_conversation_is_saved_and_sent() {
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    let mut conversation = hello();
    for _ in 0..2 {
        fail_after_a_call(&mut conversation, &tool).await;
        conversation = saved_and_loaded(&conversation);
    }
    let reply = repeat_the_call(&mut conversation, &tool).await;
    assert_eq!(outcomes(reply.report()), [(Abandoned, true), (Refused, true)]);
    assert_eq!(keys_in_doubt(reply.report()), tries.entries());
    assert_eq!(reply.report().calls()[0].id, "a");
}

/// Release 0.3.0 wrote the fixture, after its call had timed out.
#[tokio::test]
async fn a_call_that_a_release_stored_in_doubt_is_still_refused_and_keeps_its_key() {
    const KEY: &str = "ac6fb1bf8e5f719502c34d66f2c1cbf3-1-0";
    let stored = include_str!("../../fixtures/conversation-in-doubt-v1.json");
    let load = || serde_json::from_str::<Conversation>(stored).unwrap();
    let (tool, tries) = paying_tool(&[]);
    let reply = repeat_the_call(&mut load(), &tool).await;
    assert_eq!(outcomes(reply.report()), [(Abandoned, true), (Refused, true)]);
    assert_eq!((keys_in_doubt(reply.report()), tries.entries().len()), (vec![KEY.into()], 0));

    repeat_the_call(&mut load(), &tool.idempotent()).await;
    assert_eq!(tries.entries(), [KEY]);
}

#[tokio::test]
async fn a_call_that_is_alike_is_refused_and_the_first_stays_in_doubt() {
    let (tool, tries) = paying_tool(&[Try::Fails]);
    let tool = tool.idempotent();
    let mut conversation = hello();
    fail_after_a_call(&mut conversation, &tool).await;
    let near = asks(&[call("b", "work", r#"{"n": 1, "note": ""}"#)]);
    let (_server, provider) = model([near, says("Done.")]).await;
    let options = ChatOptions::new().tools([tool]);
    let reply = execute(&provider, &mut saved_and_loaded(&conversation), options).await.unwrap();
    assert_eq!(outcomes(reply.report()), [(Abandoned, true), (Refused, false)]);
    assert_eq!(keys_in_doubt(reply.report()), tries.entries());
}

#[tokio::test]
async fn a_call_past_the_shared_limit_on_values_is_still_known_when_it_is_repeated() {
    let large = |id| call(id, "work", format!(r#"{{"{id}":[{}0]}}"#, "{},".repeat(120_000)));
    let (tool, tries) = paying_tool(&[Try::Declines, Try::Fails]);
    let mut conversation = hello();
    for round in [vec![large("a"), large("b")], vec![large("b")]] {
        let (_server, provider) = model([asks(&round), says("Done.")]).await;
        let options = ChatOptions::new().tools([tool.clone()]);
        execute(&provider, &mut conversation, options).await.unwrap();
    }
    assert_eq!(tries.entries().len(), 2);
}

#[tokio::test]
async fn an_idempotent_tool_gets_the_same_key_and_its_content_ends_the_doubt() {
    let (tool, tries) = paying_tool(&[Try::Fails]);
    let tool = tool.idempotent();
    let mut conversation = hello();
    fail_after_a_call(&mut conversation, &tool).await;
    let reply = repeat_the_call(&mut conversation, &tool).await;
    assert_eq!(outcomes(reply.report()), [(Abandoned, true), (Content, false)]);
    assert_eq!(conversation, conversation.messages().iter().cloned().collect());

    repeat_the_call(&mut conversation, &tool).await;
    let keys = tries.entries();
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[tokio::test]
async fn reconcile_is_asked_under_the_first_key() {
    let (tool, tries) = paying_tool(&[Try::Fails]);
    let tool = tool
        .reconcile(|_, context| async move { Ok(Resolution::happened(context.idempotency_key())) });
    let mut conversation = hello();
    fail_after_a_call(&mut conversation, &tool).await;
    let (_server, provider) = model([asks(&[call("b", "work", r#"{"n": 1}"#)]), says("")]).await;
    execute(&provider, &mut conversation, ChatOptions::new().tools([tool])).await.unwrap();
    assert_eq!(results(&conversation)[1..], tries.entries());
}

#[tokio::test]
async fn a_handler_that_was_dropped_or_stopped_is_not_run_again() {
    for is_dropped in [true, false] {
        let (_server, provider) = model([asks(&[call("a", "work", r#"{"n": 1}"#)])]).await;
        let started = CancellationToken::new();
        let mut conversation = hello();
        let options = ChatOptions::new().tools([stuck_tool("work", &started)]);
        if is_dropped {
            started.run_until_cancelled(execute(&provider, &mut conversation, options)).await;
        } else {
            let options = options.cancellation_token(started);
            execute(&provider, &mut conversation, options).await.unwrap_err();
        }
        let (tool, tries) = paying_tool(&[]);
        let reply = repeat_the_call(&mut saved_and_loaded(&conversation), &tool).await;
        assert_eq!(outcomes(reply.report()), [(Abandoned, true), (Refused, true)]);
        assert!(tries.entries().is_empty());
    }
}

#[tokio::test]
async fn the_users_next_message_ends_the_rule() {
    let (tool, _) = paying_tool(&[Try::Fails]);
    let mut conversation = hello();
    fail_after_a_call(&mut conversation, &tool).await;
    conversation.push(Message::user("I have checked. Pay it."));
    let reply = repeat_the_call(&mut conversation, &tool).await;
    assert_eq!(outcomes(reply.report()), [(Content, false)]);
    assert_eq!(conversation, conversation.messages().iter().cloned().collect());
}

#[tokio::test]
async fn an_older_call_with_the_same_id_and_no_result_is_not_taken_for_the_one_in_doubt() {
    let (tool, tries) = paying_tool(&[Try::Fails]);
    let mut conversation = hello();
    conversation.push(Message::assistant("").with_tool_calls([ToolCall::new(
        "a",
        "work",
        json!({}),
    )]));
    fail_after_a_call(&mut conversation, &tool).await;
    repeat_the_call(&mut conversation, &tool).await;
    assert_eq!(tries.entries().len(), 1);
}
