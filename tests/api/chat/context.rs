//! A token budget chooses what is sent, while the conversation keeps everything.

use aist_client::ToolDefinition;
use aist_client::chat::{ChatOptions, ContextPolicy, Conversation, Message, TokenBudget, execute};
use serde_json::json;

use crate::support::chat::*;
use crate::support::*;

/// One token per message and per definition.
fn budget(tokens: usize) -> TokenBudget {
    TokenBudget::new(tokens).estimator(|_| 1)
}

fn history() -> Conversation {
    serde_json::from_value(json!({ "messages": [
        { "role": "system", "content": "s" },
        { "role": "user", "content": "1" },
        { "role": "assistant", "content": "a" },
        { "role": "user", "content": "2" },
        { "role": "assistant", "content": "c", "tool_calls": [call("x", "work", "{}")] },
        { "role": "tool", "content": "r", "tool_call_id": "x" },
        { "role": "assistant", "content": "a" },
        { "role": "user", "content": "3" },
    ] }))
    .unwrap()
}

#[test]
fn whole_turns_are_dropped_oldest_first() {
    for (tokens, kept) in
        [(2, "s3"), (5, "s3"), (6, "s2cra3"), (7, "s2cra3"), (usize::MAX, "s1a2cra3")]
    {
        let selected = budget(tokens).select(history().messages(), &[]).unwrap();
        assert_eq!(selected.iter().map(Message::text).collect::<String>(), kept);
    }
}

#[test]
fn the_default_estimate_counts_text_and_tools() {
    let short = [Message::user("hi")];
    let long = "x".repeat(300);
    let budget = TokenBudget::new(100);
    assert!(budget.select(&short, &[]).is_ok());
    assert!(budget.select(&[Message::user(&long)], &[]).is_err());
    assert!(budget.select(&short, &[ToolDefinition::new("t", long, None)]).is_err());
}

#[tokio::test]
async fn the_policy_applies_before_every_request_until_the_minimum_does_not_fit() {
    let (server, provider) = model([asks(&[call("c1", "work", "{}")])]).await;
    let options = ChatOptions::new().tools([work_tool().0]).context_policy(budget(7));
    let mut conversation = history();

    let error = execute(&provider, &mut conversation, options).await.unwrap_err();

    assert_kind!(error, ContextOverflow { needed: 9, budget: 7, .. });
    let lengths: Vec<_> =
        sent(&server).await.iter().map(|body| body["messages"].as_array().unwrap().len()).collect();
    assert_eq!(lengths, [6, 4, 6]);
    assert!(conversation.messages().starts_with(history().messages()));
    assert_eq!(results(&conversation).len(), 4);
}

#[test]
fn an_image_has_a_flat_cost() {
    let url = format!("data:image/png;base64,{}", "A".repeat(100_000));
    let content = json!([{ "type": "image_url", "image_url": { "url": url } }]);
    let message = [serde_json::from_value(json!({ "role": "user", "content": content })).unwrap()];
    assert_eq!(TokenBudget::new(8000).select(&message, &[]).unwrap(), message);
    assert!(TokenBudget::new(500).select(&message, &[]).is_err());
}

#[test]
fn a_user_who_speaks_between_a_call_and_its_result_does_not_part_them() {
    let mut messages = history().messages().to_vec();
    messages.insert(5, Message::user("!"));
    for (tokens, kept) in [(5, "s3"), (6, "s3"), (7, "s2c!ra3")] {
        let selected = budget(tokens).select(&messages, &[]).unwrap();
        assert_eq!(selected.iter().map(Message::text).collect::<String>(), kept);
    }
}
