//! A typed answer that breaks a range, a length or a pattern of its schema does not fit.

use aist_client::testing::Script;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only the schema matters")]
struct Review {
    #[schemars(range(min = 1, max = 5))]
    rating: u8,
    #[schemars(length(max = 3), regex(pattern = "^[a-z]+$"))]
    code: Option<String>,
    #[schemars(length(max = 1))]
    #[serde(default)]
    parts: Vec<Option<Review>>,
    mood: Option<Mood>,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Mood {
    #[serde(alias = "glad")]
    Glad,
}

/// What the model is told if it first returns `answer`. `None` if that fits.
async fn complaint_about(answer: Value) -> Option<String> {
    let script = Script::new().reply_with(move |task| {
        if task.question().contains("Hello") {
            answer.to_string()
        } else {
            r#"{"rating": 5}"#.into()
        }
    });
    let (service, client) = fake(script).await;
    client.run_typed::<Review>(request(), options()).await.unwrap();
    Some(service.tasks().get(1)?.question())
}

#[tokio::test]
async fn the_model_is_asked_again_and_told_the_field() {
    for (answer, field) in [
        (json!({ "rating": 11 }), "rating"),
        (json!({ "Rating": 11 }), "rating"),
        (json!({ "rating": 1, "code": "abcd" }), "code"),
        (json!({ "rating": 1, "code": "A" }), "code"),
        (json!({ "rating": 1, "parts": [null, null] }), "parts"),
        (json!({ "rating": 1, "parts": [{ "rating": 0 }] }), "parts/0/rating"),
    ] {
        assert_mentions(complaint_about(answer).await.expect(field), &[&format!("{field}: ")]);
    }
}

#[tokio::test]
async fn what_only_serde_knows_of_still_fits() {
    for answer in [json!({ "rating": 5.0, "mood": "glad", "other": 11 }), json!({ "Rating": 1 })] {
        assert_eq!(complaint_about(answer).await, None);
    }
}

#[tokio::test]
async fn the_last_misfit_is_an_error_and_task_json_has_no_schema() {
    let (_service, client) = fake(Script::new().reply(r#"{"rating": 11}"#)).await;
    let error = client.run_typed::<Review>(request(), options()).await.unwrap_err();
    assert_kind!(error, InvalidAnswer { .. });
    assert_eq!(error.last_task().unwrap().json::<Review>().unwrap().rating, 11);
}
