//! A model that echoes the schema has not answered.

use aist_client::testing::Script;
use aist_client::{Result, TypedAnswer};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
struct Article {
    title: String,
}

const OWN_SCHEMA: &str = r#"{"title": "Article", "type": "object", "properties": {"title": {}}}"#;

/// In `reply`, `ECHO` stands for the schema that the model was sent.
async fn answer<T: DeserializeOwned + JsonSchema>(reply: &str) -> Result<TypedAnswer<T>> {
    let reply = reply.to_owned();
    let script = Script::new()
        .reply_with(move |task| reply.replace("ECHO", task.question().lines().last().unwrap()));
    let (_service, client) = fake(script).await;
    client.run_typed(request(), options().answer_retries(0)).await
}

#[tokio::test]
async fn a_schema_is_no_answer_for_a_struct() {
    for reply in ["ECHO", "Here:\n```json\nECHO\n```", OWN_SCHEMA] {
        let error = answer::<Article>(reply).await.unwrap_err();
        assert_kind!(error, InvalidAnswer { .. });
        assert_kind!(
            error.last_task().unwrap().json::<Article>().unwrap_err(),
            InvalidAnswer { .. }
        );
        assert_mentions(with_causes(error), &["is a JSON Schema"]);
    }
}

#[tokio::test]
async fn the_schema_that_was_sent_is_no_answer_for_any_type() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "only how it is read matters")]
    struct Filed {
        #[serde(flatten)]
        article: Article,
    }
    answer::<Filed>("ECHO").await.unwrap_err();
    answer::<Value>("ECHO").await.unwrap_err();
    answer::<Map<String, Value>>("ECHO").await.unwrap_err();
}

#[tokio::test]
async fn an_answer_that_follows_the_echo_is_read_or_is_the_one_at_fault() {
    for echo in ["ECHO", "```json\nECHO\n```", OWN_SCHEMA] {
        let read = answer::<Article>(&format!("{echo}\n{}", json!({ "title": "Tea" }))).await;
        assert_eq!(read.unwrap().value.title, "Tea");
        let misfit = answer::<Article>(&format!("{echo}\n{}", json!({ "title": 5 }))).await;
        assert_mentions(with_causes(misfit.unwrap_err()), &["title: "]);
    }
}

#[tokio::test]
async fn another_schema_can_be_asked_for() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Form {
        properties: Map<String, Value>,
    }
    assert_eq!(answer::<Value>(OWN_SCHEMA).await.unwrap().value["title"], "Article");
    assert_eq!(answer::<Form>(OWN_SCHEMA).await.unwrap().value.properties.len(), 1);
}
