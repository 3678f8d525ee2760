//! A call is the same as one in doubt, alike, or different, and the schema alone decides which.

#![expect(dead_code, reason = "only how the types are read matters")]

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::likeness::Likeness::{Alike, Different, Invalid, Same};
use super::likeness::{check, given, typed};

#[tokio::test]
async fn with_no_schema_numbers_compare_by_value_and_a_blank_makes_no_new_call() {
    let large = 9_007_199_254_740_993_u64;
    let cases = [
        (json!({ "a": 10 }), json!({ "a": 10.0 }), Same),
        (json!({ "a": [{ "b": -0.0 }] }), json!({ "a": [{ "b": 0 }] }), Same),
        (json!({ "a": 1e18 }), json!({ "a": 1_000_000_000_000_000_000_u64 }), Same),
        (json!({ "a": 10 }), json!({ "a": "10" }), Alike),
        (json!({ "a": 1 }), json!({ "a": 1, "note": null }), Alike),
        (json!({ "a": [[{ "b": 1 }]] }), json!({ "a": [[{ "b": 1, "c": { "d": "" } }]] }), Alike),
        (json!({ "a": 10 }), json!({ "a": 10.5 }), Different),
        (json!({ "a": "7" }), json!({ "a": "007" }), Different),
        (json!({ "a": [1, 2] }), json!({ "a": [2, 1] }), Different),
        (json!({ "a": 1 }), json!({ "a": 1, "note": "again" }), Different),
        (json!({ "a": 1 }), json!({ "a": 1, "b": 0 }), Different),
        (json!({ "a": 1 }), json!({ "a": 1, "b": false }), Different),
        (json!({ "a": large }), json!({ "a": 9_007_199_254_740_992.0 }), Different),
    ];
    check(given(None), cases).await;
}

#[tokio::test]
async fn under_a_given_schema_a_default_is_the_same_and_a_null_or_an_order_is_alike() {
    let schema = json!({ "properties": {
        "notify": { "type": "boolean", "default": false },
        "assignee": { "type": ["string", "null"] },
        "note": { "type": ["string", "null"], "default": null },
        "limit": { "type": ["integer", "null"], "default": 3 },
        "tags": { "uniqueItems": true, "default": ["a", "b"] },
        "data": { "type": "object" },
        "next": { "$ref": "#", "default": { "next": {} } },
    } });
    let cases = [
        (json!({}), json!({ "notify": false, "note": null, "limit": 3.0 }), Same),
        (json!({}), json!({ "next": { "next": {}, "limit": 3 } }), Same),
        (json!({}), json!({ "assignee": null }), Alike),
        (json!({}), json!({ "note": "" }), Alike),
        (json!({}), json!({ "tags": ["b", "a"] }), Alike),
        (json!({ "tags": [1, [2]] }), json!({ "tags": [[2], 1.0] }), Alike),
        (json!({ "data": {} }), json!({ "data": { "a": null } }), Alike),
        (json!({}), json!({ "notify": true }), Different),
        (json!({}), json!({ "limit": null }), Different),
        (json!({}), json!({ "tags": [] }), Different),
        (json!({ "data": {} }), json!({ "data": { "a": 1 } }), Different),
    ];
    check(given(schema), cases).await;
}

#[tokio::test]
async fn under_a_derived_schema_a_null_or_an_order_is_the_same_and_a_hidden_default_is_alike() {
    #[derive(Deserialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord)]
    struct Tag(u8);
    #[derive(Deserialize, JsonSchema)]
    struct Refund {
        note: Option<String>,
        #[serde(default)]
        tags: BTreeSet<Tag>,
    }
    let cases = [
        (json!({}), json!({ "note": null }), Same),
        (json!({ "tags": [1, 2] }), json!({ "tags": [2, 1] }), Same),
        (json!({}), json!({ "tags": [] }), Alike),
        (json!({}), json!({ "note": "" }), Alike),
        (json!({ "note": "1" }), json!({ "note": "1.0" }), Different),
    ];
    check(typed::<Refund>(), cases).await;
}

/// As pydantic writes a union of two models.
fn start_or_stop(start: &Value, stop: &Value) -> Value {
    json!({
        "$defs": { "Start": { "properties": start }, "Stop": { "properties": stop } },
        "properties": {
            // The second variant is met first here, which must not change their order in `op`.
            "last": { "$ref": "#/$defs/Stop" },
            "op": { "anyOf": [{ "$ref": "#/$defs/Start" }, { "$ref": "#/$defs/Stop" }] },
        },
    })
}

#[tokio::test]
async fn tags_that_have_defaults_still_tell_variants_apart() {
    let variant = |kind: &str| {
        let options = json!({ "properties": { kind: { "default": 5 } } });
        json!({ "kind": { "const": kind, "default": kind }, "host": {}, "options": options })
    };
    let op = |op: Value| json!({ "op": op });
    let start = op(json!({ "kind": "start", "host": "a" }));
    let stop = op(json!({ "kind": "stop", "host": "a" }));
    let untagged = op(json!({ "host": "a" }));
    let cases = [
        (start.clone(), stop.clone(), Different),
        (untagged.clone(), stop, Different),
        (untagged, start.clone(), Same),
        (op(json!({ "options": {} })), op(json!({ "kind": "start", "options": {} })), Same),
        (start, op(json!({ "kind": "start", "host": "a", "options": {} })), Alike),
    ];
    check(given(start_or_stop(&variant("start"), &variant("stop"))), cases).await;
}

#[tokio::test]
async fn any_other_default_can_tell_variants_apart_too() {
    let variant = |name: &str| {
        let options = json!({ "properties": { name: { "default": 1 } } });
        json!({ name: { "default": true }, "options": options })
    };
    let op = |op: Value| json!({ "op": op });
    let cases = [
        (op(json!({ "up": true })), op(json!({ "down": true })), Different),
        (op(json!({ "options": { "up": 1 } })), op(json!({ "options": { "down": 1 } })), Different),
        (op(json!({})), op(json!({ "up": true })), Same),
    ];
    check(given(start_or_stop(&variant("up"), &variant("down"))), cases).await;
}

#[tokio::test]
async fn variants_with_nothing_in_them_are_different() {
    #[derive(Deserialize, JsonSchema)]
    enum Op {
        Start { note: Option<String> },
        Stop { note: Option<String> },
    }
    let cases = [
        (json!({ "Start": {} }), json!({ "Stop": {} }), Different),
        (json!({ "Start": {} }), json!({ "Start": { "note": "" } }), Alike),
    ];
    check(typed::<Op>(), cases).await;
}

#[tokio::test]
async fn beside_a_flattened_map_the_rules_still_hold_for_a_listed_property() {
    #[derive(Deserialize, JsonSchema)]
    struct Refund {
        order: u32,
        note: Option<String>,
        #[serde(default)]
        dry_run: bool,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
    let plain = || json!({ "order": 1 });
    let cases = [
        (plain(), json!({ "order": 1, "note": null, "dry_run": false }), Same),
        (plain(), json!({ "order": 1, "dryRun": false }), Same),
        (plain(), json!({ "order": 1, "other": null }), Alike),
        (plain(), json!({ "order": 1, "other": 1 }), Different),
    ];
    check(typed::<Refund>(), cases).await;
}

#[tokio::test]
async fn a_text_is_alike_to_its_number_where_the_schema_allows_both() {
    let decimal = json!({ "anyOf": [{ "type": "number" }, { "type": "string" }] });
    let schema = json!({ "properties": { "sum": decimal, "version": { "type": "string" } } });
    let sum = |sum: Value| json!({ "sum": sum });
    let cases = [
        (sum(json!(19.9)), sum(json!("19.9")), Alike),
        (sum(json!("19.9")), sum(json!("19.90")), Alike),
        (sum(json!("19.9")), sum(json!("19.09")), Different),
        (sum(json!("0.1")), sum(json!("0.10000000000000000001")), Different),
        (json!({ "version": "1.1" }), json!({ "version": "1.10" }), Different),
    ];
    check(given(schema), cases).await;
}

#[tokio::test]
async fn a_property_that_only_a_condition_lists_counts() {
    let then = json!({ "properties": { "cents": { "type": "integer" } } });
    let schema =
        json!({ "properties": { "order": {} }, "required": ["to"], "if": true, "then": then });
    let refund = |to: u32, cents: u32| json!({ "order": 1, "to": to, "cents": cents });
    let cases = [(refund(1, 5), refund(1, 9), Different), (refund(1, 5), refund(2, 5), Different)];
    check(given(schema), cases).await;
}

#[tokio::test]
async fn a_repeat_with_other_unlisted_properties_is_alike() {
    let cases = [
        (json!({ "order": 1, "sum": 5 }), json!({ "order": 1, "sum": 5.0 }), Same),
        (json!({ "order": 1 }), json!({ "order": 1, "sum": null }), Same),
        (json!({ "order": 1, "sum": 5 }), json!({ "order": 1, "sum": 9 }), Alike),
        (json!({ "order": 1, "sum": 5 }), json!({ "order": 1 }), Alike),
    ];
    check(given(json!({ "properties": { "order": {} } })), cases.clone()).await;
    check(given(json!({ "required": ["order"] })), cases).await;
}

#[tokio::test]
async fn a_field_of_another_variant_makes_no_new_call() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "action")]
    enum Action {
        Refund { order: u32 },
        Note { text: String },
    }
    let refund = json!({ "action": "Refund", "order": 1 });
    let with = |text: Value| json!({ "action": "Refund", "order": 1, "text": text });
    let cases =
        [(refund.clone(), with(json!("again")), Invalid), (refund, with(Value::Null), Same)];
    check(typed::<Action>(), cases).await;
}

#[tokio::test]
async fn a_field_that_swallows_errors_still_tells_two_values_apart() {
    #[expect(clippy::unnecessary_wraps, reason = "serde needs this signature")]
    fn or_zero<'de, D: Deserializer<'de>>(field: D) -> Result<u32, D::Error> {
        Ok(u32::deserialize(field).unwrap_or_default())
    }
    #[derive(Deserialize, JsonSchema)]
    struct Payment {
        #[serde(deserialize_with = "or_zero")]
        cents: u32,
    }
    let cases = [(json!({ "cents": 500 }), json!({ "cents": 900 }), Different)];
    check(typed::<Payment>(), cases).await;
}
