//! Two calls are the same if they read the same, and the schema alone decides that.

use std::future::ready;

use aist_client::testing::Script;
use aist_client::{Resolution, Tool, ToolContext, ToolOutput};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::support::*;

/// What becomes of a call after another one was left in doubt.
#[derive(Debug, PartialEq)]
enum Second {
    /// It runs under the first one's idempotency key.
    Repeat,
    /// It runs under a key of its own.
    Another,
    Refused,
}

use Second::{Another, Refused, Repeat};

/// The handlers answer with their idempotency key, and leave the call in doubt.
fn given(schema: impl Into<Option<Value>>) -> Tool {
    Tool::new("work", "", schema, |_: Value, context: ToolContext| {
        ready(ToolOutput::in_doubt(context.idempotency_key()))
    })
}

fn typed<A: DeserializeOwned + JsonSchema + Send + 'static>() -> Tool {
    Tool::typed("work", "", |_: A, context: ToolContext| {
        ready(ToolOutput::in_doubt(context.idempotency_key()))
    })
}

/// What becomes of each call after the first. The first must still be in doubt at the end.
async fn after_the_first(tool: Tool, calls: &[&Value]) -> Vec<Second> {
    let script =
        calls.iter().fold(Script::new(), |script, call| script.call("work", (*call).clone()));
    let (_service, client) = fake(script).await;
    let task = client.run_task(request(), options().tools([tool])).await.unwrap();
    let (first, later) = task.report().calls().split_first().unwrap();
    assert_eq!(task.report().calls_in_doubt().next(), Some(first));
    let judge = |call: &aist_client::ReportedCall| match call.output.as_ref().unwrap().text() {
        text if text.contains("not run again") => Refused,
        text if text.ends_with(&first.idempotency_key) => Repeat,
        text if text.ends_with(&call.idempotency_key) => Another,
        text => panic!("{text}"),
    };
    later.iter().map(judge).collect()
}

async fn check(tool: Tool, cases: impl IntoIterator<Item = (Value, Value, Second)>) {
    for (first, second, expected) in cases {
        let found = after_the_first(tool.clone().idempotent(), &[&first, &second]).await;
        assert_eq!(found, [expected], "{first} and then {second}");
    }
}

#[tokio::test]
async fn with_no_schema_numbers_compare_by_value_and_every_property_counts() {
    let cases = [
        (json!({ "a": 10 }), json!({ "a": 10.0 }), Repeat),
        (json!({ "a": [{ "b": -0.0 }] }), json!({ "a": [{ "b": 0 }] }), Repeat),
        (json!({ "a": 1e18 }), json!({ "a": 1_000_000_000_000_000_000_u64 }), Repeat),
        (json!({ "a": 10 }), json!({ "a": 10.5 }), Another),
        (json!({ "a": 10 }), json!({ "a": "10" }), Another),
        (json!({ "a": [1, 2] }), json!({ "a": [2, 1] }), Another),
        (json!({ "a": 1 }), json!({ "a": 1, "note": null }), Another),
        (json!({ "a": 1 }), json!({ "a": 1, "note": "again" }), Another),
        (
            json!({ "a": 9_007_199_254_740_993_u64 }),
            json!({ "a": 9_007_199_254_740_992.0 }),
            Another,
        ),
    ];
    check(given(None), cases).await;
}

#[tokio::test]
async fn a_default_a_null_and_the_order_of_a_set_make_no_new_call() {
    let schema = json!({ "properties": {
        "notify": { "type": "boolean", "default": false },
        "note": { "type": ["string", "null"] },
        "limit": { "type": ["integer", "null"], "default": 3 },
        "tags": { "uniqueItems": true, "default": ["a", "b"] },
        "data": { "type": "object" },
        "next": { "$ref": "#", "default": { "next": {} } },
    } });
    let cases = [
        (
            json!({}),
            json!({ "notify": false, "note": null, "limit": 3.0, "tags": ["b", "a"] }),
            Repeat,
        ),
        (json!({ "tags": [1, [2]] }), json!({ "tags": [[2], 1.0] }), Repeat),
        (json!({}), json!({ "next": { "next": {}, "limit": 3 } }), Repeat),
        (json!({}), json!({ "notify": true }), Another),
        (json!({}), json!({ "limit": null }), Another),
        (json!({ "data": {} }), json!({ "data": { "a": null } }), Another),
    ];
    check(given(schema), cases).await;
}

#[tokio::test]
async fn a_property_that_only_a_condition_lists_counts() {
    let then = json!({ "properties": { "cents": { "type": "integer" } } });
    let schema =
        json!({ "properties": { "order": {} }, "required": ["to"], "if": true, "then": then });
    let refund = |to: u32, cents: u32| json!({ "order": 1, "to": to, "cents": cents });
    check(
        given(schema),
        [(refund(1, 5), refund(1, 9), Another), (refund(1, 5), refund(2, 5), Another)],
    )
    .await;
}

#[tokio::test]
async fn a_repeat_with_other_unlisted_properties_never_gets_the_first_key() {
    let tool = given(json!({ "properties": { "order": {} } }));
    let [first, other, bare] =
        [json!({ "order": 1, "sum": 5 }), json!({ "order": 1, "sum": 9 }), json!({ "order": 1 })];
    let calls = [&first, &other, &other, &bare, &first];
    let found = after_the_first(tool.clone().idempotent(), &calls).await;
    assert_eq!(found, [Refused, Refused, Refused, Repeat]);

    let reconciling = tool.reconcile(|_, _| async { Ok(Resolution::did_not_happen()) });
    assert_eq!(after_the_first(reconciling, &[&first, &other]).await, [Refused]);
}

#[tokio::test]
async fn a_field_of_another_variant_makes_no_new_call() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "action")]
    #[expect(dead_code, reason = "only how it is read matters")]
    enum Action {
        Refund { order: u32 },
        Note { text: String },
    }
    let refund = json!({ "action": "Refund", "order": 1 });
    let with = |text: Value| json!({ "action": "Refund", "order": 1, "text": text });
    let cases =
        [(refund.clone(), with(json!("again")), Refused), (refund, with(Value::Null), Repeat)];
    check(typed::<Action>(), cases).await;
}

#[tokio::test]
async fn a_field_that_swallows_errors_still_tells_two_values_apart() {
    #[expect(clippy::unnecessary_wraps, reason = "serde needs this signature")]
    fn or_zero<'de, D: Deserializer<'de>>(field: D) -> Result<u32, D::Error> {
        Ok(u32::deserialize(field).unwrap_or_default())
    }
    #[derive(Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "only how it is read matters")]
    struct Payment {
        #[serde(deserialize_with = "or_zero")]
        cents: u32,
    }
    check(typed::<Payment>(), [(json!({ "cents": 500 }), json!({ "cents": 900 }), Another)]).await;
}
