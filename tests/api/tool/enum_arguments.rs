//! An enum can be a tool's arguments only if each of its variants is an object.

#![expect(dead_code, reason = "the types are here for their schemas")]

use aist_client::{Result, Tool, ToolContext, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
enum Plain {
    Add { text: String },
    Clear,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Untagged {
    Add { text: String },
    Clear,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "action")]
enum Tagged {
    Add { text: String },
    Clear,
}

#[derive(Deserialize, JsonSchema)]
struct InAField {
    action: Plain,
}

async fn call<A: DeserializeOwned + JsonSchema + Send + 'static>(
    given: Value,
) -> Result<ToolOutput> {
    Tool::typed("edit", "", |_: A| async {}).call(given, ToolContext::new()).await
}

#[tokio::test]
async fn a_variant_that_could_never_be_called_is_a_defect_that_says_to_tag_the_enum() {
    for outcome in [call::<Plain>(json!({})).await, call::<Untagged>(json!({})).await] {
        assert_kind!(outcome.unwrap_err(), InvalidTool { problem, .. } if problem.contains("tag ="));
    }
}

#[tokio::test]
async fn a_unit_variant_works_with_a_tag_or_in_a_field() {
    let clear = json!({ "action": "Clear" });
    assert_eq!(call::<Tagged>(clear.clone()).await.unwrap().text(), "ok");
    assert_eq!(call::<Option<Tagged>>(clear.clone()).await.unwrap().text(), "ok");
    assert_eq!(call::<InAField>(clear).await.unwrap().text(), "ok");
}
