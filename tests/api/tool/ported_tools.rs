//! Handlers and definitions that were written for the reference SDK, OpenAI or MCP mean the same here.

use aist_client::testing::Script;
use aist_client::{HandlerMap, HandlerResult, Json, Tool, ToolContext, ToolDefinition, ToolOutput};
use serde_json::{Value, json};

use crate::support::*;

async fn output_of(tool: Tool, returned: &Value) -> ToolOutput {
    tool.call(returned.clone(), ToolContext::new()).await.unwrap()
}

fn fallible_echo() -> Tool {
    Tool::new("echo", "", None, |value: Value| async { HandlerResult::Ok(value) })
}

#[tokio::test]
async fn the_reference_forms_are_a_tool_error_and_content() {
    for (returned, output) in [
        (json!({ "error": "no", "reason": "gone" }), ToolOutput::error("no").with_reason("gone")),
        (json!({ "error": "no", "reason": null }), ToolOutput::error("no")),
        (json!({ "error": "no" }), ToolOutput::error("no")),
        (json!({ "content": "21 °C" }), ToolOutput::content("21 °C")),
    ] {
        assert_eq!(output_of(echo_tool(json!({})), &returned).await, output);
        assert_eq!(output_of(fallible_echo(), &returned).await, output);
    }
}

#[tokio::test]
async fn any_other_value_is_sent_as_it_is() {
    for returned in [
        json!({ "error": " " }),
        json!({ "error": 7 }),
        json!({ "error": "no", "reason": 7 }),
        json!({ "error": "no", "id": 7 }),
        json!({ "error": "no", "content": "yes" }),
        json!({ "content": "yes", "reason": "why" }),
        json!({ "content": ["yes"] }),
    ] {
        let output = output_of(fallible_echo(), &returned).await;
        assert_eq!(output, ToolOutput::content(returned.to_string()));
    }
}

#[tokio::test]
async fn json_and_an_output_schema_keep_the_reference_forms_as_data() {
    let wrapping = Tool::new("echo", "", None, |value: Value| async { Json(value) });
    for tool in [wrapping, fallible_echo().output_schema(json!({ "type": "object" }))] {
        for returned in [json!({ "error": "no" }), json!({ "content": "yes" })] {
            let output = output_of(tool.clone(), &returned).await;
            assert_eq!(output, ToolOutput::content(returned.to_string()));
        }
    }
}

#[tokio::test]
async fn a_copied_definition_has_its_schema_sent_and_enforced() {
    let schema = json!({ "type": "object", "properties": { "n": { "maximum": 5 } } });
    let function = json!({ "name": "work", "description": "Works.", "parameters": schema });
    for copied in [
        json!({ "name": "work", "description": "Works.", "inputSchema": schema }),
        json!({ "type": "function", "name": "work", "description": "Works.", "parameters": schema }),
        json!({ "type": "function", "function": function }),
        function,
    ] {
        let definition: ToolDefinition = serde_json::from_value(copied).unwrap();
        assert_eq!(
            json!(definition),
            json!({ "name": "work", "description": "Works.", "input_schema": schema })
        );

        let (service, client) = fake(Script::new().call("work", json!({ "n": 999 }))).await;
        let handlers = HandlerMap::new().on("work", |_: Value| async {});
        client
            .run_task(request().client_tools([definition]), options().tools(handlers))
            .await
            .unwrap();
        assert_eq!(service.tasks()[0].outputs()[0].reason(), Some("invalid_arguments"));
    }
}

#[test]
fn a_definition_with_two_different_schemas_is_refused() {
    let copied = json!({ "name": "work", "parameters": { "maximum": 1 }, "inputSchema": {} });
    let error = serde_json::from_value::<ToolDefinition>(copied).unwrap_err();
    assert_mentions(error, &["`parameters`", "`inputSchema`"]);
}
