//! `run_task` when nothing goes wrong on the wire.

use aist_client::testing::{Route, Script};
use aist_client::{
    HandlerMap, HandlerResult, Json, TaskStatus, ToolCall, ToolDefinition, ToolOutput,
};
use serde_json::{Value, json};

use crate::support::*;

fn rounds(count: u32) -> Script {
    (0..count).fold(Script::new(), |script, n| script.call("work", json!({ "n": n })))
}

#[tokio::test]
async fn a_tool_list_adds_to_the_requests_definitions() {
    let script = one_call().reply_with(|task| task.outputs()[0].text().into());
    let (service, client) = fake(script).await;
    let own = ToolDefinition::new("other", "Other.", None);
    let run =
        client.run_task(request().client_tools([own.clone()]), options().tools([work_tool().0]));
    assert_eq!(run.await.unwrap().text(), "done\nrun 1");
    let added = ToolDefinition::new("work", "Works.", json!({ "type": "object" }));
    assert_eq!(service.tasks()[0].request.client_tools, [own, added]);
}

#[tokio::test]
async fn a_handler_map_leaves_the_request_unchanged() {
    let (service, client) = fake(one_call()).await;
    let request = request().client_tools([ToolDefinition::new("work", "Works.", json!({}))]);
    let handlers =
        HandlerMap::new().on("work", |_: Value| async { "x" }).on("spare", |_: Value| async {});
    client.run_task(request.clone(), options().tools(handlers)).await.unwrap();
    assert_eq!(service.tasks()[0].request, request);
}

#[tokio::test]
async fn a_name_defined_twice_is_refused_before_any_request() {
    let (service, client) = fake(one_call()).await;
    let tool = work_tool().0;
    let defined = request().client_tools([ToolDefinition::new("work", "Again.", None)]);
    for (request, tools) in [(request(), vec![tool.clone(), tool.clone()]), (defined, vec![tool])] {
        let error = client.run_task(request, options().tools(tools)).await.unwrap_err();
        assert_kind!(error, InvalidTool { tool, .. } if tool == "work");
    }
    assert_eq!(service.request_count(Route::CreateTask), 0);
}

#[tokio::test]
async fn a_round_is_answered_in_one_submit_in_order_in_every_form() {
    let handlers = HandlerMap::new()
        .on("string", |_: Value| async { String::from("s") })
        .on("error", |_: Value| async { ToolOutput::error("no").with_reason("why") })
        .on("content", |_: Value| async { ToolOutput::content("c") })
        .on("value", |_: Value| async { json!({ "a": 1 }) })
        .on("json", |_: Value| async { Json([1, 2]) })
        .on("unit", |_: Value| async {})
        .on("result", |_: Value| async { HandlerResult::Ok(Json("7".parse::<u8>()?)) });
    let names = ["string", "error", "content", "value", "json", "unit", "result"];
    let calls = json!(names.map(|name| json!({ "id": name, "name": name })));
    let (server, client) = polled_as([interrupt(&calls), task("completed")]).await;
    client.run_task(request(), options().tools(handlers)).await.unwrap();
    let expected = json!({ "tool_results": [
        { "id": "string", "content": "s" },
        { "id": "error", "error": "no", "reason": "why" },
        { "id": "content", "content": "c" },
        { "id": "value", "content": r#"{"a":1}"# },
        { "id": "json", "content": "[1,2]" },
        { "id": "unit", "content": "ok" },
        { "id": "result", "content": "7" },
    ] });
    assert_eq!(bodies(&server, "/tool-results").await, [expected]);
}

#[tokio::test]
async fn on_status_sees_every_poll_and_every_terminal_status_is_ok() {
    for end in ["completed", "failed", "canceled"] {
        let statuses = ["pending", "pending", "dreaming", end];
        let (_server, client) = polled_as(statuses.map(task)).await;
        let seen = Log::new();
        let log = seen.clone();
        let options = options().on_status(move |task| log.push(task.status.to_string()));
        assert_eq!(client.run_task(request(), options).await.unwrap().status.as_str(), end);
        assert_eq!(seen.entries(), statuses);
    }
}

#[tokio::test]
async fn exactly_max_rounds_are_answered() {
    for (options, limit) in
        [(options(), 10), (options().max_rounds(2), 2), (options().max_rounds(0), 0)]
    {
        let (tool, runs) = work_tool();
        let options = options.tools([tool]);
        let (_service, client) = fake(rounds(limit + 1)).await;
        let error = client.run_task(request(), options.clone()).await.unwrap_err();
        assert_kind!(error, MaxRounds { limit: reported, .. } if *reported == limit);
        assert_eq!(runs.entries().len(), limit as usize);

        let (_service, client) = fake(rounds(limit)).await;
        assert_eq!(
            client.run_task(request(), options).await.unwrap().status,
            TaskStatus::COMPLETED
        );
    }
}

#[tokio::test]
async fn a_missing_tool_is_found_before_any_handler_runs() {
    let calls = [ToolCall::new("a", "work", json!({})), ToolCall::new("b", "ghost", json!({}))];
    let (service, client) = fake(Script::new().calls(calls)).await;
    let (tool, runs) = work_tool();
    let options = options().tools([tool]);

    let error = client.run_task(request(), options.clone()).await.unwrap_err();
    assert_kind!(error, MissingToolHandler { .. });
    assert_mentions(error, &["`ghost`", "[work]"]);
    assert!(runs.entries().is_empty());

    let options =
        options.on_missing_tool(|call: ToolCall| async move { ToolOutput::error(call.name) });
    client.run_task(request(), options).await.unwrap();
    assert_eq!(
        service.tasks()[1].outputs(),
        [&ToolOutput::content("run 1"), &ToolOutput::error("ghost")]
    );
}

#[tokio::test]
async fn a_handlers_error_is_the_source() {
    let (service, client) = fake(one_call()).await;
    let handlers = HandlerMap::new().on("work", |_: Value| async { Ok(Json("x".parse::<u8>()?)) });
    let error = client.run_task(request(), options().tools(handlers)).await.unwrap_err();
    assert_kind!(error, Handler { tool, call_id, .. } if tool == "work" && call_id == "call-1");
    assert!(std::error::Error::source(&error).unwrap().is::<std::num::ParseIntError>());
    assert_eq!(error.task_uuid(), Some(service.tasks()[0].uuid.as_str()));
}
