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
            "detail": { "type": "string", "enum": ["Short"], "description": "How much.\nShort: One line." },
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
async fn a_recursive_type_is_written_out_without_references_and_validates() {
    #[derive(Deserialize, JsonSchema)]
    struct Node {
        name: String,
        next: Option<Box<Node>>,
    }
    #[derive(Deserialize, JsonSchema)]
    struct List {
        first: Node,
    }
    assert_eq!(schema::<Node>()["properties"]["next"]["properties"]["name"]["type"], "string");
    for sent in [schema::<Node>(), schema::<List>()].map(|schema| schema.to_string()) {
        assert!(!sent.contains("null") && !sent.contains('$'), "{sent}");
    }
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

#[tokio::test]
async fn a_tagged_enum_at_the_root_is_one_object_and_a_wrong_mix_is_still_refused() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "action")]
    enum Edit {
        /// Adds text.
        Insert {
            line: u8,
            text: String,
        },
        Delete {
            line: u8,
        },
    }
    let mut sent = schema::<Edit>();
    let description = sent.as_object_mut().unwrap().remove("description").unwrap_or_default();
    assert_mentions(description, &["Insert", "line, text", "Adds text.", "Delete"]);
    let properties = json!({
        "action": { "type": "string", "enum": ["Insert", "Delete"] },
        "line": { "type": "integer", "minimum": 0, "maximum": 255 },
        "text": { "type": "string" },
    });
    assert_eq!(
        sent,
        json!({ "type": "object", "properties": properties, "required": ["action", "line"] })
    );
    let mix = json!({ "action": "Insert", "line": 1 });
    assert_mentions(tool::<Edit>().call(mix, ToolContext::new()).await.unwrap().text(), &["text"]);
}

#[test]
fn only_keywords_that_every_provider_knows_are_sent() {
    #[derive(Deserialize, JsonSchema)]
    enum Shape {
        Dot,
        Circle { radius: f32 },
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Drawing {
        shape: Shape,
        at: (u8, String),
        layers: HashMap<u32, std::collections::BTreeSet<usize>>,
        step: std::num::NonZeroI8,
        host: std::net::Ipv4Addr,
        /// A property that is named like a keyword.
        title: String,
    }
    let sent = schema::<Drawing>();
    let text = sent.to_string();
    for keyword in
        ["oneOf", "const", "format", "prefixItems", "patternProperties", "uniqueItems", "not"]
    {
        assert!(!text.contains(&format!("\"{keyword}\":")), "{keyword} is in {text}");
    }
    assert_mentions(&sent["properties"]["host"]["description"], &["ipv4"]);
    assert_eq!(sent["properties"]["title"]["type"], "string");
    assert_eq!(sent["properties"]["layers"]["additionalProperties"]["type"], "array");
    assert_eq!(sent["properties"]["at"]["items"]["anyOf"][1], json!({ "type": "string" }));
}

#[tokio::test]
async fn a_recursive_type_may_have_a_name_that_is_not_ascii() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Узел {
        size: u32,
        children: Vec<Узел>,
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Tree {
        root: Узел,
    }
    let tool = Tool::typed("sum", "", |Tree { root }: Tree| async move {
        (root.size + root.children[0].size).to_string()
    });
    let shown = tool.definition().input_schema().unwrap();
    assert_eq!(shown["properties"]["root"]["properties"]["children"]["items"]["type"], "object");
    let tree = json!({ "root": { "size": 1, "children": [{ "size": "2", "children": [] }] } });
    assert_eq!(tool.call(tree, aist_client::ToolContext::new()).await.unwrap().text(), "3");
}
