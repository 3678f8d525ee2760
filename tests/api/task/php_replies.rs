//! PHP writes an empty object as `[]`, and a list with a gap as an object. Both are read as they were meant.

use aist_client::chat::{ChatOptions, execute};
use aist_client::{Task, ToolContext};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::chat::{call, hello, model, provider_for, reply, results, says};
use crate::support::*;

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

async fn completed_with(output: Value) -> aist_client::Result<Task> {
    let body = json!({ "uuid": "t1", "status": "completed", "turn": { "output": output } });
    let (_server, client) = answering_once(json_reply(200, &body)).await;
    client.get_task("t1").await
}

#[tokio::test]
async fn an_empty_list_is_an_empty_object_wherever_the_schema_refuses_a_list() {
    let object = json!({ "type": "object" });
    let tool = echo_tool(json!({ "properties": {
        "headers": object,
        "parts": { "type": "array", "items": { "anyOf": [object, { "type": "null" }] } },
        "either": { "type": ["object", "array"] },
    } }));
    let given = json!({ "headers": [], "parts": [[]], "either": [], "other": [] });
    let output = tool.call(given, ToolContext::new()).await.unwrap();
    assert_eq!(
        echoed(&output),
        Ok(json!({ "headers": {}, "parts": [{}], "either": [], "other": [] }))
    );

    let output = tool.call(json!({ "headers": [1] }), ToolContext::new()).await.unwrap();
    assert_mentions(echoed(&output).unwrap_err(), &["headers"]);
}

#[tokio::test]
async fn an_empty_list_is_no_turn() {
    let pending = json!({ "uuid": "t1", "status": "pending", "turn": [] });
    let (_server, client) = answering_once(json_reply(200, &pending)).await;
    assert_eq!(client.get_task("t1").await.unwrap().turn, None);
}

#[tokio::test]
async fn a_list_with_gaps_is_read_in_order_and_its_turn_is_unchanged() {
    let search = json!({ "type": "search", "search": { "results": { "3": { "url": "u" } } } });
    let output = json!({ "1": text("a"), "2": text("b"), "10": text("c"), "11": search });
    let task = completed_with(output.clone()).await.unwrap();
    assert_eq!((task.text().as_str(), task.search_results().len()), ("a\nb\nc", 1));
    assert_eq!(task.turn.unwrap().as_json()["output"], output);

    let calls = json!({ "2": { "id": "a", "name": "work", "arguments": { "n": 1e19 } } });
    let (_server, client) = answering_once(json_reply(200, &interrupt(&calls))).await;
    assert_eq!(client.get_task("t1").await.unwrap().pending_tool_calls[0].id, "a");

    let tasks = json!({ "1": { "uuid": "t1", "status": "pending" } });
    for list in [json!({ "data": tasks, "links": [] }), tasks] {
        let (_server, client) = answering_once(json_reply(200, &list)).await;
        assert_eq!(client.list_tasks(9).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn an_output_of_any_other_shape_is_an_error_that_names_it() {
    for output in [json!("a"), text("a"), json!(["a"]), json!([{ "type": "text", "text": 7 }])] {
        assert_kind!(completed_with(output).await.unwrap_err(), Decode { path, .. } if path == "turn.output");
    }
}

#[tokio::test]
async fn the_same_holds_for_chat_replies() {
    let calling = json!({ "role": "assistant", "tool_calls": { "1": call("a", "work", "{}") } });
    let mut answer = says("");
    answer["choices"][0]["message"]["content"] = json!({ "1": text("done") });
    answer["choices"] = json!({ "1": answer["choices"][0] });
    let (_server, provider) = model([reply(&calling, "tool_calls"), answer]).await;
    let mut conversation = hello();
    let completion =
        execute(&provider, &mut conversation, ChatOptions::new().tools([work_tool().0])).await;
    assert_eq!(completion.unwrap().message.text(), "done");
    assert_eq!(results(&conversation), ["run 1"]);

    let events =
        [json!({ "delta": { "content": "Hi." } }), json!({ "delta": [], "finish_reason": "stop" })];
    let events = events.map(|choice| format!("data: {}\n\n", json!({ "choices": [choice] })));
    let (server, _) =
        answering(ResponseTemplate::new(200).set_body_raw(events.concat(), "text/event-stream"))
            .await;
    let provider = provider_for(&server).build().unwrap();
    let completion = execute(&provider, &mut hello(), ChatOptions::new().on_text(|_| ())).await;
    assert_eq!(completion.unwrap().finish_reason.as_deref(), Some("stop"));
}
