//! A conversation whose calls and results do not match is sent in a valid form, and stays as it is.

use aist_client::chat::{ChatOptions, Conversation, execute};
use serde_json::{Value, json};

use crate::support::chat::{call, model, results, says, sent};
use crate::support::*;

#[tokio::test]
async fn each_call_is_sent_with_one_result_and_each_result_with_its_call() {
    let user = json!({ "role": "user", "content": "Hello" });
    let asks = json!({ "role": "assistant", "tool_calls": [call("a", "work", "{}"), call("b", "work", "{}")] });
    let result =
        |id| json!({ "role": "tool", "tool_call_id": id, "content": format!("result {id}") });
    let unknown = "may or may not";
    for (messages, told) in [
        (json!([user, asks]), vec![unknown, unknown]),
        (json!([user, asks, result("b"), user]), vec![unknown, "result b"]),
        (
            json!([user, asks, result("a"), user, result("b"), result("b")]),
            vec!["result a", "result b"],
        ),
        (json!([result("a"), user]), vec![]),
    ] {
        let load = |messages: &Value| {
            serde_json::from_value::<Conversation>(json!({ "messages": messages })).unwrap()
        };
        let (server, provider) = model([says("done")]).await;
        let mut conversation = load(&messages);
        execute(&provider, &mut conversation, ChatOptions::new()).await.unwrap();

        let sent_results = results(&load(&sent(&server).await[0]["messages"]));
        assert_eq!(sent_results.len(), told.len());
        for (result, words) in sent_results.iter().zip(told) {
            assert_mentions(result, &[words]);
        }
        assert_eq!(json!(conversation.messages().split_last().unwrap().1), messages);
    }
}
