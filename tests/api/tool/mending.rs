//! A call that has exactly one reading is mended. Any other is refused with the cause.

use aist_client::testing::Script;
use aist_client::{Json, Tool, ToolContext, ToolDefinition, ToolOutput, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::*;

/// What the handler gets as the one property `v`, or the refusal.
async fn mended(schema: &Value, value: &Value) -> Result<Value, String> {
    let tool = echo_tool(json!({ "type": "object", "properties": { "v": schema } }));
    let output = tool.call(json!({ "v": value }), ToolContext::new()).await.unwrap();
    echoed(&output).map(|arguments| arguments.get("v").cloned().unwrap_or(json!("left out")))
}

#[tokio::test]
async fn lossless_spellings_are_converted_at_any_depth() {
    let typed = |kind: &str| json!({ "type": kind });
    let integers = json!({ "type": "array", "items": typed("integer") });
    for (schema, sent, read) in [
        (typed("integer"), json!("5"), json!(5)),
        (typed("integer"), json!(" -5.0 "), json!(-5)),
        (typed("integer"), json!("18446744073709551615"), json!(u64::MAX)),
        (typed("number"), json!("2.5e-1"), json!(0.25)),
        (typed("boolean"), json!("true"), json!(true)),
        (typed("boolean"), json!("False"), json!(false)),
        (typed("object"), json!("{\"a\": 1,}"), json!({ "a": 1 })),
        (integers.clone(), json!("[\"1\", 2]"), json!([1, 2])),
        (json!({ "additionalProperties": integers }), json!({ "k": ["1"] }), json!({ "k": [1] })),
        (json!({ "prefixItems": [{}, typed("integer")] }), json!(["1", "1"]), json!(["1", 1])),
        (json!({ "anyOf": [{ "enum": ["all"] }, typed("integer")] }), json!("5"), json!(5)),
        (json!({ "allOf": [typed("number"), typed("integer")] }), json!("5"), json!(5)),
        (json!({ "enum": [1, 2] }), json!("2"), json!(2)),
        (json!({ "type": ["integer", "null"] }), json!("null"), Value::Null),
        (typed("integer"), Value::Null, json!("left out")),
        (json!({ "type": ["string", "integer"] }), json!("5"), json!("5")),
    ] {
        assert_eq!(mended(&schema, &sent).await, Ok(read), "{sent} for {schema}");
    }
}

#[tokio::test]
async fn what_would_be_a_guess_is_refused() {
    for (kind, sent) in [
        ("integer", json!("5.5")),
        ("integer", json!("007")),
        ("integer", json!("1,000")),
        ("integer", json!("5 // or 6")),
        ("integer", json!("")),
        ("integer", json!("9007199254740993.0")),
        ("integer", json!("5.0000000000000000001")),
        ("number", json!("123456789012345678901234567890")),
        ("boolean", json!("yes")),
        ("boolean", json!(1)),
        ("string", json!(1.10)),
        ("array", json!("a, b")),
        ("array", json!("[\"a\", \"b")),
    ] {
        let refusal = mended(&json!({ "type": kind }), &sent).await.unwrap_err();
        assert_mentions(refusal, &["v: ", kind]);
    }
    let at_most_three = json!({ "type": "integer", "maximum": 3 });
    assert_mentions(mended(&at_most_three, &json!("5")).await.unwrap_err(), &["maximum of 3"]);
}

#[tokio::test]
async fn sloppy_json_is_read_and_cut_off_json_is_not() {
    let tool = echo_tool(Value::Null);
    let call =
        async |text: &str| echoed(&tool.call(json!(text), ToolContext::new()).await.unwrap());
    for text in [
        "{\"a\": \"x\\ny\",}",
        "{\"a\": \"x\ny\"}",
        "{/* why */ \"a\": \"x\\ny\"}",
        "```json\n{\"a\": \"x\\ny\"}\n```",
    ] {
        assert_eq!(call(text).await, Ok(json!({ "a": "x\ny" })), "{text}");
    }
    assert_mentions(call("{\"a\": \"x").await.unwrap_err(), &["cut off"]);
    assert_mentions(call("{\"a\": 1}{\"a\": 2}").await.unwrap_err(), &["trailing characters"]);
}

#[tokio::test]
async fn null_for_a_default_inside_a_variant_is_left_out() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Job {
        Print {
            #[serde(default)]
            copies: u8,
        },
        Scan {
            copies: Option<String>,
        },
    }
    let tool = Tool::typed("job", "Works.", |job: Job| async { Json(job) });
    for (sent, copies) in [(Value::Null, 0), (json!("2"), 2)] {
        let output = tool.call(json!({ "kind": "Print", "copies": sent }), ToolContext::new());
        assert_eq!(echoed(&output.await.unwrap()).unwrap()["copies"], copies);
    }
}

/// The names of the tools that ran when the model called each of `called`.
async fn resolved(defined: &[&'static str], called: &[&str]) -> Vec<String> {
    let script = called.iter().fold(Script::new(), |script, name| script.call(*name, json!({})));
    let (service, client) = fake(script).await;
    let tools =
        defined.iter().map(|&name| Tool::typed(name, "", move |(): ()| async move { name }));
    let options = options().tools(tools).report_faults_to_model(true).max_rounds(20);
    client.run_task(request(), options).await.unwrap();
    let name = |output: &ToolOutput| output.reason().unwrap_or(output.text()).to_owned();
    service.tasks()[0].outputs().into_iter().map(name).collect()
}

#[tokio::test]
async fn a_near_spelling_resolves_when_exactly_one_tool_matches() {
    let near = [
        "functions.get_time",
        "default_api.get_time",
        "functions.get_time:0",
        " get_time\n",
        "GetTime",
        "get-time",
        "get_time()",
        "get_time<|channel|>commentary",
    ];
    assert_eq!(resolved(&["get_time"], &near).await, ["get_time"; 8]);
    assert_eq!(resolved(&["get_time"], &["admin.get_time", "get_tim"]).await, ["unknown_tool"; 2]);
    assert_eq!(
        resolved(&["a.b", "a_b", "b"], &["a.b", "functions.a.b", "A-B"]).await,
        ["a.b", "a.b", "unknown_tool"]
    );
}

#[tokio::test]
async fn a_tool_that_the_request_defines_is_not_taken_for_another() {
    let (service, client) = fake(Script::new().call("Work", json!({}))).await;
    let request = request().client_tools([ToolDefinition::new("Work", "", None)]);
    let options = options().tools([work_tool().0]).on_missing_tool(|call| async { call.name });
    client.run_task(request, options).await.unwrap();
    assert_eq!(service.tasks()[0].outputs()[0].text(), "Work");
}

#[tokio::test]
async fn a_guard_sees_the_name_and_arguments_that_the_handler_gets() {
    let (service, client) = fake(Script::new().call("functions.Echo", json!({ "n": "5" }))).await;
    let seen = Log::new();
    let log = seen.clone();
    let tool = echo_tool(json!({ "properties": { "n": { "type": "integer" } } }));
    let options = options().tools([tool]).guard(move |call, context| {
        log.push((call.name, context.tool_name().to_owned(), call.arguments));
        async { Ok(Verdict::allow()) }
    });
    client.run_task(request(), options).await.unwrap();
    assert_eq!(seen.entries(), [("echo".into(), "echo".into(), json!({ "n": 5 }))]);
    assert_eq!(service.tasks()[0].outputs()[0].text(), r#"{"n":5}"#);
}

#[tokio::test]
async fn rounds_are_compared_as_they_came_over_the_wire() {
    let round = |name| interrupt(&json!([{ "id": "a", "name": name }]));
    let polls = [round("Work"), round("Work"), round("work"), task("completed")];
    let (_server, client) = polled_as(polls).await;
    let (tool, runs) = work_tool();
    client.run_task(request(), options().tools([tool])).await.unwrap();
    assert_eq!(runs.entries().len(), 2);
}
