//! Input that is cheap to send and could be costly to read gets a refusal that names the cause.

use aist_client::{Tool, ToolContext};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use wiremock::ResponseTemplate;

use crate::support::socket::{listen, read_head};
use crate::support::*;

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "lowercase")]
#[expect(dead_code, reason = "the type is here for its schema")]
enum Filter {
    And { arg: Box<Filter>, also: Option<Box<Filter>> },
    Or { arg: Box<Filter>, also: Option<Box<Filter>> },
    Not { arg: Box<Filter> },
    Eq { value: i64 },
}

async fn filter_at_depth_60(leaf: Value) -> String {
    let filter = (0..60).fold(leaf, |arg, _| json!({ "op": "not", "arg": arg }));
    let tool = Tool::typed("find", "Finds.", |_: Filter| async {});
    tool.call(filter, ToolContext::new()).await.unwrap().text().into()
}

#[tokio::test]
async fn a_wrong_leaf_in_a_recursive_enum_is_found_by_following_the_tags() {
    let path = "arg/".repeat(60);
    let refusal = filter_at_depth_60(json!({ "op": "eq", "value": "many" })).await;
    assert_mentions(refusal, &[&format!("{path}value: "), "integer"]);
    let refusal = filter_at_depth_60(json!({ "op": "xor" })).await;
    assert_mentions(refusal, &[&format!("{path}op: "), "\"and\"", "\"eq\""]);
    assert_eq!(filter_at_depth_60(json!({ "op": "eq", "value": "5" })).await, "ok");
}

#[tokio::test]
async fn a_refusal_stops_at_the_problems_that_it_shows() {
    let list = json!({ "anyOf": [{ "type": "array", "items": { "type": "string" } }, false] });
    let tool = echo_tool(json!({ "properties": { "list": list } }));
    let output = tool.call(json!({ "list": vec![0; 100_000] }), ToolContext::new()).await.unwrap();
    assert_eq!(output.text().matches("list/").count(), 10, "{output:?}");
}

#[tokio::test]
async fn a_reply_of_too_many_objects_is_refused_but_the_same_as_text_is_not() {
    let objects = format!("[{}0]", r#"{"a":0},"#.repeat(420_000));
    let reply = |extra: &str| {
        let body = format!(r#"{{"uuid":"t1","status":"completed","extra":{extra}}}"#);
        ResponseTemplate::new(200).set_body_string(body)
    };
    let (_server, client) = answering(reply(&objects)).await;
    let error = client.get_task("t1").await.map(drop).unwrap_err();
    assert_mentions(with_causes(error), &["200,000 objects"]);
    let (_server, client) = answering(reply(&json!(objects).to_string())).await;
    client.get_task("t1").await.unwrap();
}

#[tokio::test]
async fn a_declared_length_over_the_limit_is_refused_before_the_body() {
    let port = listen(|mut stream| async move {
        read_head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 10000000000\r\n\r\n").await?;
        std::future::pending().await
    })
    .await;
    let error = client_for(format!("http://127.0.0.1:{port}")).get_task("t1").await.unwrap_err();
    assert_kind!(error, ReplyTooLarge { .. });
}
