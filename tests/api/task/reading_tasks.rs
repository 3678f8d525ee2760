//! What a `Task` returns without JSON digging, and what it tolerates.

use aist_client::Task;
use serde_json::{Value, json};

use crate::support::*;

async fn read(body: &Value) -> Task {
    let (_server, client) = answering(json_reply(200, body)).await;
    client.get_task("t1").await.unwrap()
}

async fn completed(turn: Value) -> Task {
    read(&json!({ "uuid": "t1", "status": "completed", "turn": turn })).await
}

#[tokio::test]
async fn accessors_give_the_parts_of_the_answer() {
    let task = completed(json!({
        "output": [
            { "type": "text", "text": "One" },
            { "type": "thought", "text": "not for the user" },
            { "type": "file", "file": { "id": "42", "name": "r.pdf", "mime_type": "application/pdf" } },
            { "type": "search", "search": { "results": [{ "title": "T", "url": "U" }] } },
            { "type": "text", "text": null },
            { "type": "text", "text": "Two" },
        ],
        "metadata": { "model": "m1" },
    }))
    .await;
    assert_eq!(task.text(), "One\nTwo");
    assert_eq!(task.model(), Some("m1"));
    let file = &task.files()[0];
    let page = &task.search_results()[0];
    assert_eq!(
        [file.id(), file.name(), file.mime_type()],
        ["42", "r.pdf", "application/pdf"].map(Some)
    );
    assert_eq!([page.title(), page.url()], [Some("T"), Some("U")]);
}

#[tokio::test]
async fn a_cost_is_a_number_a_string_or_unknown() {
    for (total, cost) in [
        (json!(0.25), Some(0.25)),
        (json!("0.25"), Some(0.25)),
        (json!(0), Some(0.0)),
        (json!(null), None),
        (json!("NaN"), None),
    ] {
        assert_eq!(
            completed(json!({ "metadata": { "cost": { "total": total } } })).await.cost(),
            cost
        );
    }
}

#[tokio::test]
async fn json_is_read_with_or_without_a_fence() {
    let answer =
        async |text: &str| completed(json!({ "output": [{ "type": "text", "text": text }] })).await;
    for text in [
        " [\"```\"] ",
        "```json\n[\"```\"]\n```",
        "Here:\r\n```JSON\r\n[\"```\"]\r\n```\r\nEnjoy.",
        "````\n[\"```\"]\n````",
        "```[\"```\"]```",
    ] {
        assert_eq!(answer(text).await.json::<Vec<String>>().unwrap(), ["```"], "{text}");
    }
    for text in ["Sorry, no.", "```\n[]\n```\nor\n```\n[\"a\"]\n```"] {
        assert_kind!(answer(text).await.json::<Vec<String>>().unwrap_err(), InvalidAnswer { .. });
    }
}

#[tokio::test]
async fn nulls_and_new_values_decode() {
    let task = read(&json!({ "uuid": "t1", "status": "dreaming", "pending_tool_calls": null, "turn": null, "error": { "code": 5 } })).await;
    assert_eq!(task.status.as_str(), "dreaming");
    assert_eq!(task.error.as_deref(), Some(r#"{"code":5}"#));
    assert_eq!(read(&json!({ "uuid": "t1", "status": null })).await.status.as_str(), "");
    assert_eq!(completed(json!({ "output": null, "metadata": null })).await.text(), "");
}

#[tokio::test]
async fn every_spelling_of_arguments_reads_as_an_object() {
    let city = json!({ "city": "Moscow" });
    let twice = json!(city.to_string());
    let empty =
        [json!(null), json!(""), json!([]), json!({}), json!("{}")].map(|sent| (sent, json!({})));
    for (sent, expected) in
        empty.into_iter().chain([(json!(twice.to_string()), city.clone()), (twice, city)])
    {
        let task = read(&interrupt(
            &json!([{ "id": "a", "name": "f", "arguments": sent }, { "id": "b", "name": "f" }]),
        ))
        .await;
        assert_eq!(task.pending_tool_calls[0].arguments, expected);
        assert_eq!(task.pending_tool_calls[1].arguments, json!({}));
    }
}

#[tokio::test]
async fn error_for_status_keeps_the_task() {
    for status in ["failed", "canceled"] {
        let task = read(&json!({ "uuid": "t1", "status": status, "error": "no credit" })).await;
        let error = task.clone().error_for_status().unwrap_err();
        assert_kind!(error, TaskFailed { task: kept, .. } if **kept == task);
        assert_mentions(error, &[status, "no credit", "t1"]);
    }
}
