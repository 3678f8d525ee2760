//! Bad arguments never reach a handler, and a bad result never reaches the model.

use aist_client::testing::{Route, Script};
use aist_client::{HandlerMap, Json, Tool, ToolContext, ToolDefinition, ToolOutput};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Order {
    item: String,
    #[schemars(range(max = 10))]
    count: u8,
    note: Option<String>,
    #[serde(default)]
    gift: bool,
    #[serde(default)]
    stops: Vec<Stop>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Stop {
    #[serde(default)]
    floor: u8,
}

async fn order(arguments: Value) -> ToolOutput {
    let tool = Tool::typed("order", "Orders.", |order: Order| async { Json(order) });
    tool.call(arguments, ToolContext::new()).await.unwrap()
}

#[tokio::test]
async fn the_fields_at_fault_are_named() {
    for (arguments, fields) in [
        (json!({}), &["item", "count"][..]),
        (json!({ "item": 1, "count": 11 }), &["item: ", "string", "count: ", "10"]),
        (json!({ "item": null, "count": 1 }), &["item"]),
        (json!({ "item": "tea", "count": 1, "colour": "red" }), &["colour"]),
        (
            json!({ "item": "tea", "count": 1, "stops": [{}, { "floor": "top" }] }),
            &["stops/1/floor"],
        ),
        (json!({ "item": "tea", "count": 1.5 }), &["count"]),
        (json!(["tea", 1]), &["object"]),
        (json!("{\"item\":"), &["object"]),
    ] {
        let output = order(arguments).await;
        assert_eq!(output.reason(), Some("invalid_arguments"), "{output:?}");
        assert_mentions(output.text(), fields);
    }
}

#[tokio::test]
async fn a_condition_that_is_broken_is_named() {
    let rule = json!({ "if": { "required": ["gift"] }, "then": { "required": ["card"] } });
    let schema = json!({ "properties": { "a": { "items": { "$ref": "#/$defs/rule" } } }, "$defs": { "rule": rule } });
    let sent = json!({ "a": [{}, { "gift": true }] });
    let output = echo_tool(schema).call(sent, ToolContext::new()).await.unwrap();
    assert_mentions(output.text(), &["a/1: ", "card"]);
}

#[tokio::test]
async fn null_for_an_optional_field_means_absent() {
    let nulls = json!({ "item": "tea", "count": 1, "note": null, "gift": null, "stops": [{ "floor": null }] });
    let absent = order(json!({ "item": "tea", "count": 1, "stops": [{}] })).await;
    assert!(!absent.is_error());
    assert_eq!(order(nulls).await, absent);
}

#[tokio::test]
async fn json_schemas_and_a_handler_maps_definitions_are_enforced_and_the_model_can_retry() {
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let echo = |arguments: Value| async { arguments };
    for (request, options) in [
        (request(), options().tools([Tool::new("echo", "Echoes.", schema.clone(), echo)])),
        (
            request().client_tools([ToolDefinition::new("echo", "Echoes.", schema.clone())]),
            options().tools(HandlerMap::new().on("echo", echo)),
        ),
    ] {
        let script =
            Script::new().call("echo", json!({ "n": "one" })).call("echo", json!({ "n": 1 }));
        let (service, client) = fake(script).await;
        client.run_task(request, options).await.unwrap();
        let task = service.tasks().remove(0);
        assert_eq!(task.request.client_tools[0].input_schema(), Some(&schema));
        assert_eq!(task.outputs()[0].reason(), Some("invalid_arguments"));
        assert_eq!(task.outputs()[1].text(), r#"{"n":1}"#);
    }
}

#[tokio::test]
async fn a_bad_or_external_schema_is_an_error_before_any_request() {
    let (service, client) = fake(one_call()).await;
    let (host, _) = answering(json_reply(200, &json!({}))).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let idle = |_: Value| async {};
    for schema in [
        json!({ "type": "objekt" }),
        json!({ "properties": { "a": { "pattern": "(" } } }),
        json!({ "$ref": "#/$defs/missing" }),
        json!({ "properties": { "a": { "$ref": format!("{}/schema.json", host.uri()) } } }),
        json!({ "$ref": format!("file://{}", file.path().display()) }),
    ] {
        for (request, options) in [
            (request(), options().tools([Tool::new("work", "", schema.clone(), idle)])),
            (
                request(),
                options().tools([Tool::new("work", "", None, idle).output_schema(schema.clone())]),
            ),
            (request().client_tools([ToolDefinition::new("work", "", schema.clone())]), options()),
        ] {
            let error = client.run_task(request, options).await.unwrap_err();
            assert_kind!(error, InvalidTool { .. });
            assert_mentions(error, &["`work`", "schema is invalid"]);
        }
    }
    assert_eq!(service.request_count(Route::CreateTask), 0);
    assert!(host.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_schema_that_refers_only_to_itself_does_not_overflow_the_stack() {
    let tool = Tool::new("work", "", json!({ "allOf": [{ "$ref": "#" }] }), |_: Value| async {});
    assert_eq!(tool.call(json!({}), ToolContext::new()).await.unwrap().text(), "ok");
}

#[tokio::test]
async fn a_result_that_breaks_the_output_schema_is_a_fault_and_is_not_sent() {
    let leak = |_: Value| async { json!({ "secret-key": "secret-value" }) };
    let schema = json!({ "required": ["total"], "additionalProperties": false });
    let options = options().tools([Tool::new("work", "", None, leak).output_schema(schema)]);
    let (service, client) = fake(one_call()).await;

    let error = client.run_task(request(), options.clone()).await.unwrap_err();
    assert_kind!(error, Handler { .. });
    assert_mentions(with_causes(error), &["output schema", "total"]);
    assert_eq!(service.request_count(Route::SubmitToolResults), 0);

    client.run_task(request(), options.report_faults_to_model(true)).await.unwrap();
    let told = ToolOutput::error(
        "the result does not match the tool's output schema; the call may have had its effect",
    );
    assert_eq!(service.tasks()[1].outputs(), [&told.with_reason("handler_failed")]);
}

#[tokio::test]
async fn an_output_schema_checks_text_as_text_and_leaves_tool_errors_alone() {
    let digits = json!({ "type": "string", "pattern": "^[0-9]+$" });
    for (output, schema, passes) in [
        (ToolOutput::content("42"), digits.clone(), true),
        (ToolOutput::content("many"), digits, false),
        (ToolOutput::content("not JSON"), json!({ "type": "object" }), false),
        (ToolOutput::error("not JSON"), json!({ "type": "object" }), true),
    ] {
        let tool = Tool::typed("work", "", move |(): ()| std::future::ready(output.clone()));
        assert_eq!(
            tool.output_schema(schema).call(json!({}), ToolContext::new()).await.is_ok(),
            passes
        );
    }
}
