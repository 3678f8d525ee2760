//! A schema given as JSON means the same under every draft, and as it does in JavaScript and in OpenAPI.

use aist_client::ToolContext;
use serde_json::{Value, json};

use crate::support::*;

async fn accepts(schema: Value, arguments: Value) -> bool {
    !echo_tool(schema).call(arguments, ToolContext::new()).await.unwrap().is_error()
}

#[tokio::test]
async fn formats_and_encodings_are_hints_under_every_draft() {
    let text = json!({ "format": "email", "contentEncoding": "base64", "contentMediaType": "application/json" });
    for draft in
        ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"]
    {
        let schema = json!({ "$schema": draft, "properties": { "to": text } });
        assert!(accepts(schema, json!({ "to": "the boss!" })).await, "{draft}");
    }
}

#[tokio::test]
async fn a_pattern_that_javascript_takes_is_enforced() {
    for (pattern, matching, other) in [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[+-\d]+$", "-1+", "1.0"),
        (r"^\_\@\e$", "_@e", "_@"),
        (r"^{a}{2}]$", "{a}}]", "{a}]"),
        (r"^[\w-[]+$", "a[-", "a]"),
    ] {
        let schema = json!({ "properties": { "v": { "type": "string", "pattern": pattern } } });
        assert!(accepts(schema.clone(), json!({ "v": matching })).await, "{pattern}");
        assert!(!accepts(schema, json!({ "v": other })).await, "{pattern}");
        let keyed = json!({ "patternProperties": { pattern: {} }, "additionalProperties": false });
        assert!(accepts(keyed, json!({ matching: 1 })).await, "{pattern}");
    }
}

#[tokio::test]
async fn a_nullable_property_keeps_its_null_in_arguments_and_in_results() {
    let text = json!({ "type": "string", "nullable": true });
    for property in [
        text.clone(),
        json!({ "type": "string", "enum": ["a"], "nullable": true }),
        json!({ "allOf": [{ "$ref": "#/components/schemas/Name" }], "nullable": true }),
        json!({ "$ref": "#/components/schemas/Note" }),
    ] {
        let components = json!({ "schemas": { "Name": { "type": "string" }, "Note": text } });
        let schema = json!({ "properties": { "v": property }, "components": components });
        let tool = echo_tool(schema.clone()).output_schema(schema.clone());
        let output = tool.call(json!({ "v": null }), ToolContext::new()).await.unwrap();
        assert_eq!(output.text(), r#"{"v":null}"#, "{property}");
        assert_eq!(tool.definition().input_schema(), Some(&schema));
        assert!(!accepts(schema, json!({ "v": 5 })).await, "{property}");
    }
}

#[tokio::test]
async fn a_reference_into_a_nullable_union_points_where_its_author_meant() {
    for union in ["anyOf", "oneOf", "allOf"] {
        let inner = json!({ union: [{ "type": "boolean" }], "nullable": true });
        let branches = json!([{ "type": "string" }, { "type": "integer" }, inner]);
        let branch = |path: &str| json!({ "$ref": format!("#/properties/a%20b/{union}/{path}") });
        let schema = json!({ "properties": {
            "a b": { union: branches, "nullable": true },
            "text": branch("0"),
            "count": branch("1"),
            "flag": branch(&format!("2/{union}/0")),
        } });
        let valid = json!({ "a b": null, "text": "a", "count": 1, "flag": true });
        assert!(accepts(schema.clone(), valid).await, "{union}");
        for invalid in [json!({ "text": 1 }), json!({ "count": "a" }), json!({ "flag": 1 })] {
            assert!(!accepts(schema.clone(), invalid).await, "{union}");
        }
    }
}

#[tokio::test]
async fn an_older_tuple_and_an_older_exclusive_bound_mean_what_their_author_meant() {
    let positive = json!({ "type": "integer", "minimum": 0, "exclusiveMinimum": true });
    let small = json!({ "maximum": 9, "exclusiveMaximum": false });
    let pair = json!({ "items": [positive, small], "additionalItems": { "type": "boolean" } });
    let schema =
        json!({ "properties": { "pair": pair, "n": { "$ref": "#/properties/pair/items/0" } } });
    let tool = echo_tool(schema.clone());
    assert_eq!(tool.definition().input_schema(), Some(&schema));
    for (arguments, is_valid) in [
        (json!({ "pair": [1, 9, "true"], "n": 1 }), true),
        (json!({ "pair": [0, 9] }), false),
        (json!({ "pair": [1, 10] }), false),
        (json!({ "pair": [1, 9, 9] }), false),
        (json!({ "n": 0 }), false),
    ] {
        assert_eq!(accepts(schema.clone(), arguments.clone()).await, is_valid, "{arguments}");
    }
}
