//! What users stored with a release opens whole. Add a fixture per format; never edit one.

use aist_client::chat::Conversation;
use aist_client::{Task, Turn};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn reopen<T: Serialize + DeserializeOwned>(stored: &str) -> T {
    let opened = serde_json::from_str(stored).unwrap();
    assert_eq!(
        serde_json::to_value(&opened).unwrap(),
        serde_json::from_str::<Value>(stored).unwrap()
    );
    opened
}

#[test]
fn a_task_and_its_turn_open_whole() {
    let task: Task = reopen(include_str!("../../fixtures/task-v1.json"));
    assert_eq!((task.text().as_str(), task.cost()), ("21 °C", Some(0.0123)));
    assert!(task.extra_fields().contains_key("created_at"));
    let stored_turn = serde_json::to_string(&task.turn).unwrap();
    assert!(stored_turn.contains("0.30000000000000004"));
    assert_eq!(Some(reopen::<Turn>(&stored_turn)), task.turn);
}

#[test]
fn a_conversation_opens_whole() {
    let conversation: Conversation = reopen(include_str!("../../fixtures/conversation-v1.json"));
    assert_eq!(conversation.messages()[1].text(), "Погода в Москве?");
    assert_eq!(conversation.messages()[2].tool_calls()[0].arguments["city"], "Moscow");
    reopen::<Conversation>(include_str!("../../fixtures/conversation-in-doubt-v1.json"));
}

#[test]
fn a_conversation_from_a_later_release_is_refused_by_name() {
    let error =
        serde_json::from_str::<Conversation>(r#"{"version": 2, "messages": []}"#).unwrap_err();
    assert!(error.to_string().contains("format version 2"), "{error}");
}

#[test]
fn a_tools_output_is_read_back() {
    use aist_client::ToolOutput;
    for output in [ToolOutput::content("a"), ToolOutput::error("b").with_reason("c")] {
        assert_eq!(
            serde_json::from_value::<ToolOutput>(serde_json::json!(output)).unwrap(),
            output
        );
    }
    assert!(serde_json::from_str::<ToolOutput>(r#"{"content": "a", "error": "b"}"#).is_err());
}
