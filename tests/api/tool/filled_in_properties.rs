//! Some models send every property that they are shown, and a tagged enum at the root is shown as one object.

use aist_client::ToolContext;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::unlisted_properties::typed as read;
use crate::support::*;

const WAY_OUT: &str = "leave it out or send null";

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Refund {
        order: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        cents: Option<u32>,
    },
    Note {
        text: String,
        tags: Vec<String>,
        data: Map<String, Value>,
        line: u32,
        #[serde(default)]
        dry_run: bool,
        #[serde(default = "yes")]
        notify: bool,
        #[serde(default)]
        mood: Option<Mood>,
    },
}

#[derive(Deserialize, Serialize, JsonSchema)]
enum Mood {
    Glad,
    Sorry,
}

fn yes() -> bool {
    true
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Flattened<T> {
    user: u32,
    #[serde(flatten)]
    rest: T,
}

fn refund() -> Value {
    json!({ "action": "refund", "order": 1 })
}

fn with(mut call: Value, name: &str, value: Value) -> Value {
    call[name] = value;
    call
}

#[tokio::test]
async fn an_empty_property_of_another_variant_is_dropped() {
    let sent = json!({
        "action": "refund", "order": 1,
        "text": "", "tags": [], "data": {}, "line": 0, "dryRun": false, "mood": "",
    });
    assert_eq!(read::<Action>(sent.clone()).await, Ok(refund()));
    let (sent, meant) = (with(sent, "user", json!(7)), Ok(with(refund(), "user", json!(7))));
    assert_eq!(read::<Flattened<Action>>(sent.clone()).await, meant);
    assert_eq!(read::<Flattened<Option<Action>>>(sent).await, meant);
}

#[tokio::test]
async fn any_other_value_is_refused_with_a_way_out() {
    for (name, value) in [
        ("dry_run", json!(true)),
        ("notify", json!(false)),
        ("text", json!("late")),
        ("line", json!(1)),
        ("cents", json!("")),
    ] {
        let refusal = read::<Action>(with(refund(), name, value)).await.unwrap_err();
        assert_mentions(refusal, &[&format!("{name}: "), WAY_OUT]);
        assert_eq!(read::<Action>(with(refund(), name, Value::Null)).await, Ok(refund()));
    }
    let optional = echo_tool(json!({ "properties": { "limit": { "type": "number" } } }));
    let output = optional.call(json!({ "limit": "" }), ToolContext::new()).await.unwrap();
    assert_mentions(output.text(), &["limit: ", WAY_OUT]);
}

#[tokio::test]
async fn a_value_that_is_needed_or_was_meant_is_not_to_be_left_out() {
    for (name, value) in [("order", json!("")), ("cents", json!("half")), ("test", json!(false))] {
        let refusal = read::<Action>(with(refund(), name, value)).await.unwrap_err();
        assert!(refusal.contains(&format!("{name}: ")) && !refusal.contains(WAY_OUT), "{refusal}");
    }
}

#[tokio::test]
async fn nothing_is_dropped_unless_a_tag_at_the_root_has_chosen_the_variant() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Nested {
        step: Action,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Untagged {
        Refund { order: u32 },
        Note { text: String },
    }
    read::<Nested>(json!({ "step": with(refund(), "text", json!("")) })).await.unwrap_err();
    read::<Untagged>(json!({ "order": 1, "text": "" })).await.unwrap_err();
    for sent in [json!({ "user": 1, "text": "" }), json!({ "user": 1, "action": "" })] {
        read::<Flattened<Option<Action>>>(sent).await.unwrap_err();
    }
}

#[tokio::test]
async fn an_optional_flattened_enum_names_what_its_variant_lacks() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Untagged {
        Refund { order: u32, cents: u32 },
        Note { text: String },
    }
    let tagged = read::<Flattened<Option<Action>>>;
    for (refusal, cause) in [
        (tagged(json!({ "user": 1, "action": "refund" })).await, "\"order\" is a required"),
        (tagged(json!({ "user": 1, "action": "refnud" })).await, "\"refund\""),
        (
            read::<Flattened<Option<Untagged>>>(json!({ "user": 1, "cents": 5 })).await,
            "\"order\" is a required",
        ),
    ] {
        let refusal = refusal.unwrap_err();
        assert!(refusal.contains(cause) && !refusal.contains("not allowed"), "{refusal}");
    }
}
