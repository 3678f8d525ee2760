//! A derived schema goes out in the portable form.
#![allow(dead_code, reason = "the types are here for their schemas")]

use std::collections::HashMap;

use aist_client::{Tool, ToolContext};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::*;

fn tool<A: DeserializeOwned + JsonSchema + Send + 'static>() -> Tool {
    Tool::typed("work", "Works.", |_: A| async {})
}

fn schema<A: DeserializeOwned + JsonSchema + Send + 'static>() -> Value {
    tool::<A>().definition().input_schema().unwrap().clone()
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    city: String,
}

#[derive(Deserialize, JsonSchema)]
enum Unit {
    C,
    F,
}

#[derive(Deserialize, JsonSchema)]
enum Detail {
    /// One line.
    Short,
}

#[derive(Deserialize, JsonSchema)]
struct Empty {}

#[test]
fn a_schema_is_inlined_documented_and_free_of_null_and_true() {
    #[derive(Deserialize, JsonSchema)]
    struct Forecast {
        /// Where.
        place: Place,
        near: Option<Place>,
        #[serde(default)]
        note: Option<String>,
        unit: Option<Unit>,
        /// How much.
        detail: Option<Detail>,
        anything: Vec<Value>,
        labels: HashMap<String, bool>,
        nothing: Empty,
    }
    let place = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    let mut documented = place.clone();
    documented["description"] = json!("Where.");
    let expected = json!({
        "type": "object",
        "properties": {
            "place": documented,
            "near": place,
            "note": { "type": "string" },
            "unit": { "type": "string", "enum": ["C", "F"] },
            "detail": {
                "description": "How much.",
                "oneOf": [{ "type": "string", "const": "Short", "description": "One line." }],
            },
            "anything": { "type": "array", "items": {} },
            "labels": { "type": "object", "properties": {}, "additionalProperties": { "type": "boolean" } },
            "nothing": { "type": "object", "properties": {} },
        },
        "required": ["place", "anything", "labels", "nothing"],
    });
    assert_eq!(schema::<Forecast>(), expected);
}

#[test]
fn the_root_is_always_an_object_with_properties() {
    let open = json!({ "type": "object", "properties": {} });
    assert_eq!([schema::<Empty>(), schema::<Value>()], [open.clone(), open]);
    assert_eq!(
        schema::<()>(),
        json!({ "type": "object", "properties": {}, "additionalProperties": false })
    );
}

#[tokio::test]
async fn a_recursive_type_keeps_its_references_and_validates() {
    #[derive(Deserialize, JsonSchema)]
    struct Node {
        name: String,
        next: Option<Box<Node>>,
    }
    #[derive(Deserialize, JsonSchema)]
    struct List {
        first: Node,
    }
    assert_eq!(schema::<Node>()["properties"]["next"], json!({ "$ref": "#" }));
    assert!(!schema::<List>().to_string().contains("null"));
    for (name, is_error) in [(json!("b"), false), (json!(2), true)] {
        let list = json!({ "first": { "name": "a", "next": { "name": name, "next": null } } });
        assert_eq!(
            tool::<List>().call(list, ToolContext::new()).await.unwrap().is_error(),
            is_error
        );
    }
}

#[tokio::test]
async fn a_type_that_is_no_object_is_a_defect() {
    let error = tool::<String>().call(json!({}), ToolContext::new()).await.unwrap_err();
    assert_kind!(error, InvalidTool { .. });
    assert_mentions(error, &["`work`", "struct"]);
}
