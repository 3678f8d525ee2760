//! A schema given as JSON means the same under every draft, and as it does in JavaScript.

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
