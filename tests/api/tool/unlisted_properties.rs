//! A property that the schema does not list is mended if it spells a listed one. Otherwise a derived schema
//! refuses it, and a given one passes it on.

use std::collections::BTreeMap;

use aist_client::testing::Script;
use aist_client::{HandlerMap, Json, Tool, ToolContext, ToolDefinition, Verdict};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Purge {
    folder: String,
    #[serde(default)]
    dry_run: bool,
}

/// The value that a typed tool's handler gets, or the refusal.
pub(super) async fn typed<A>(arguments: Value) -> Result<Value, String>
where
    A: DeserializeOwned + Serialize + JsonSchema + Send + 'static,
{
    let tool = Tool::typed("work", "", |arguments: A| async { Json(arguments) });
    echoed(&tool.call(arguments, ToolContext::new()).await.unwrap())
}

async fn given(schema: Value, arguments: Value) -> Result<Value, String> {
    echoed(&echo_tool(schema).call(arguments, ToolContext::new()).await.unwrap())
}

fn purge_schema() -> Value {
    schemars::schema_for!(Purge).to_value()
}

#[tokio::test]
async fn a_respelled_property_is_the_listed_one_under_either_kind_of_schema() {
    let meant = Ok(json!({ "folder": "a", "dry_run": true }));
    for sent in [
        json!({ "folder": "a", "dryRun": true }),
        json!({ "Folder": "a", "dry-run": "true" }),
        json!({ "folder": "a", "dry_run": null, "dryRun": true }),
    ] {
        assert_eq!(typed::<Purge>(sent.clone()).await, meant, "{sent}");
        assert_eq!(given(purge_schema(), sent.clone()).await, meant, "{sent}");
    }
    let unreadable = json!({ "folder": "a", "dryRun": "maybe" });
    assert_mentions(given(purge_schema(), unreadable).await.unwrap_err(), &["dry_run: "]);
}

#[tokio::test]
async fn a_spelling_with_two_readings_is_not_mended() {
    for sent in [
        json!({ "folder": "a", "dry_run": false, "dryRun": true }),
        json!({ "folder": "a", "DryRun": false, "dryRun": true }),
    ] {
        assert_mentions(typed::<Purge>(sent).await.unwrap_err(), &["dryRun: "]);
    }
    let twins = json!({ "properties": { "user_id": {}, "userId": {} } });
    assert_eq!(given(twins, json!({ "UserID": 1 })).await, Ok(json!({ "UserID": 1 })));
}

#[tokio::test]
async fn a_derived_schema_refuses_any_other_property_at_any_depth_and_names_its_own() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Batch {
        jobs: BTreeMap<String, Vec<Purge>>,
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Nothing {}

    let sent = json!({ "folder": "a", "simulate": true });
    let refusal = typed::<Purge>(sent.clone()).await.unwrap_err();
    assert_mentions(refusal, &["simulate: ", "dry_run, folder"]);
    let refusal = typed::<Batch>(json!({ "jobs": { "x": [sent] } })).await.unwrap_err();
    assert_mentions(refusal, &["jobs/x/0/simulate: "]);
    assert_mentions(typed::<Nothing>(json!({ "all": 1 })).await.unwrap_err(), &["all: "]);
    assert_eq!(typed::<Nothing>(json!({ "all": null })).await, Ok(json!({})));
}

#[tokio::test]
async fn one_variant_that_fits_must_list_every_property() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Refund {
        Partly { order: u32, cents: u32 },
        Wholly { order: u32 },
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(untagged)]
    enum Pair {
        Purges { from: Purge, to: Purge },
        Refunds { from: Refund, to: Refund },
    }

    let partly = typed::<Refund>(json!({ "order": 1, "cents": "5" })).await;
    assert_eq!(partly, Ok(json!({ "order": 1, "cents": 5 })));
    let refusal = typed::<Refund>(json!({ "order": 1, "cents": "half" })).await.unwrap_err();
    assert_mentions(refusal, &["cents: "]);

    let both = json!({ "folder": "a", "order": 1 });
    typed::<Pair>(json!({ "from": both, "to": both })).await.unwrap_err();
    typed::<Pair>(json!({ "from": { "folder": "a" }, "to": { "order": 1 } })).await.unwrap_err();
}

#[tokio::test]
async fn a_flattened_enum_takes_one_variant_beside_the_nulls_of_the_others() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(rename_all = "snake_case")]
    enum Who {
        UserId(u32),
        Email(String),
    }
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Find<T> {
        #[serde(flatten)]
        who: T,
    }

    let sent = json!({ "user_id": 3, "email": null });
    assert_eq!(typed::<Find<Who>>(sent.clone()).await, Ok(json!({ "user_id": 3 })));
    assert_eq!(typed::<Find<Option<Who>>>(sent).await, Ok(json!({ "user_id": 3 })));
    // The branch `{}` of the option fits anything, and lists nothing.
    assert_eq!(typed::<Find<Option<Who>>>(json!({})).await, Ok(json!({})));
    for sent in
        [json!({ "phone": "1" }), json!({ "user_id": "me" }), json!({ "user_id": 3, "email": "a" })]
    {
        typed::<Find<Option<Who>>>(sent).await.unwrap_err();
    }
}

#[tokio::test]
async fn a_given_schema_passes_other_properties_on_unless_it_is_closed() {
    let sent = json!({ "folder": "a", "simulate": true, "why": null });
    assert_eq!(given(purge_schema(), sent.clone()).await, Ok(sent.clone()));
    for keyword in ["additionalProperties", "unevaluatedProperties"] {
        let mut closed = purge_schema();
        closed[keyword] = json!(false);
        assert_mentions(
            given(closed, sent.clone()).await.unwrap_err(),
            &["simulate: ", "dry_run, folder"],
        );
    }
}

#[tokio::test]
async fn free_form_objects_are_left_alone() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct WithData {
        data: Value,
    }

    let sent = json!({ "dryRun": true, "why": null });
    assert_eq!(typed::<Value>(sent.clone()).await, Ok(sent.clone()));
    assert_eq!(typed::<WithData>(json!({ "data": sent })).await, Ok(json!({ "data": sent })));
    let flags_or_map = json!({ "anyOf": [purge_schema(), { "additionalProperties": true }] });
    let sent = json!({ "folder": "a", "dryRun": true });
    assert_eq!(given(flags_or_map, sent.clone()).await, Ok(sent));
}

#[tokio::test]
async fn beside_a_map_only_a_name_of_several_words_is_respelled() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct WithRest {
        #[serde(default)]
        dry_run: bool,
        path: Option<String>,
        id: Option<u32>,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }

    let sent = json!({ "dryRun": true, "PATH": "/bin", "_id": 1, "why": null });
    let mut meant = json!({ "dry_run": true, "PATH": "/bin", "_id": 1, "why": null });
    let properties = json!({ "dry_run": {}, "path": {}, "id": {} });
    for others in ["additionalProperties", "patternProperties"] {
        let schema = json!({ "properties": properties, others: {} });
        assert_eq!(given(schema, sent.clone()).await.as_ref(), Ok(&meant));
    }
    (meant["path"], meant["id"]) = (Value::Null, Value::Null);
    assert_eq!(typed::<WithRest>(sent).await, Ok(meant));

    let camel = json!({ "properties": { "dryRun": {}, "URL": {} }, "additionalProperties": true });
    let mended = given(camel, json!({ "dry_run": true, "url": "a" })).await;
    assert_eq!(mended, Ok(json!({ "dryRun": true, "url": "a" })));
}

#[tokio::test]
async fn the_guard_the_handler_and_the_report_see_the_same_in_a_list_and_in_a_map() {
    let echo = |arguments: Value| async { arguments };
    let defined = request().client_tools([ToolDefinition::new("purge", "", purge_schema())]);
    for (request, options) in [
        (
            request(),
            options().tools([Tool::typed("purge", "", |purge: Purge| async move {
                Json(json!(purge))
            })]),
        ),
        (defined, options().tools(HandlerMap::new().on("purge", echo))),
    ] {
        let script = Script::new().call("purge", json!({ "folder": "a", "dryRun": true }));
        let (_service, client) = fake(script).await;
        let seen = Log::new();
        let log = seen.clone();
        let options = options.guard(move |call, _| {
            log.push(call.arguments.to_string());
            async { Ok(Verdict::allow()) }
        });
        let task = client.run_task(request, options).await.unwrap();
        let call = &task.report().calls()[0];
        let views = [&seen.entries()[0], call.output.as_ref().unwrap().text(), &call.arguments];
        assert_eq!(views, [r#"{"dry_run":true,"folder":"a"}"#; 3]);
    }
}
