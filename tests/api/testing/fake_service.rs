//! The fake service is as strict as its docs say.

use aist_client::testing::{FakeService, Script};
use aist_client::{TaskStatus, ToolCall, ToolOutput, ToolResult};
use serde_json::{Value, json};

use crate::support::*;

async fn post(service: &FakeService, path: &str, body: &Value) -> u16 {
    let request = reqwest::Client::new().post(service.url() + path).bearer_auth(service.token());
    request.body(body.to_string()).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn it_checks_the_token() {
    let (service, _) = fake(one_call()).await;
    assert_eq!(
        client_for(service.url()).create_task(&request()).await.unwrap_err().status(),
        Some(401)
    );
    assert!(service.tasks().is_empty());
}

#[tokio::test]
async fn it_refuses_malformed_bodies() {
    let (service, client) = fake(one_call()).await;
    let task = format!("/api/tasks/{}", client.create_task(&request()).await.unwrap().uuid);
    let results = format!("{task}/tool-results");
    let cancel = format!("{task}/cancel");
    for (path, body) in [
        ("/api/tasks", json!({ "input": [{ "type": "text", "text": "x" }] })),
        ("/api/tasks", json!({ "assistant_id": 1, "input": [] })),
        ("/api/tasks", json!({ "assistant_id": 1, "input": [{ "type": "text" }] })),
        (&results, json!({ "tool_results": [{ "id": "call-1", "content": 21 }] })),
        (&results, json!({ "tool_results": [{ "id": "call-1", "content": "" }] })),
        (&results, json!({ "tool_results": [{ "id": "call-1", "content": "a", "error": "b" }] })),
        (&cancel, json!({})),
    ] {
        assert_eq!(post(&service, path, &body).await, 422, "{body}");
    }
    assert_eq!(post(&service, "/api/other", &json!({})).await, 404);
}

#[tokio::test]
async fn it_takes_exactly_the_pending_results_once() {
    let calls = ["a", "b"].map(|id| ToolCall::new(id, "work", json!({})));
    let (_service, client) = fake(Script::new().calls(calls)).await;
    let uuid = client.create_task(&request()).await.unwrap().uuid;
    for (ids, refusal) in [
        (&["a"][..], Some(422)),
        (&["a", "a"], Some(422)),
        (&["a", "b", "c"], Some(422)),
        (&["b", "a"], None),
        (&["a", "b"], Some(409)),
    ] {
        let results = ids.iter().map(|id| ToolResult::new(*id, ToolOutput::content("x")));
        let outcome = client.submit_tool_results(&uuid, results).await;
        assert_eq!(outcome.err().and_then(|error| error.status()), refusal, "{ids:?}");
    }
}

#[tokio::test]
async fn it_allows_five_active_tasks() {
    let (service, client) = fake(one_call()).await;
    let body = json!(request());
    for expected in [201, 201, 201, 201, 201, 429] {
        assert_eq!(post(&service, "/api/tasks", &body).await, expected);
    }
    assert_eq!(client.cancel_interrupted_tasks("room").await.unwrap(), Some(5));
    assert_eq!(post(&service, "/api/tasks", &body).await, 201);
}

#[tokio::test]
async fn a_status_can_be_awaited_with_nobody_polling() {
    let (service, client) = fake(Script::new().think(5 * TICK).fail("no credit")).await;
    let request = request();
    let (failed, _) =
        tokio::join!(service.wait_for_status(0, TaskStatus::FAILED), client.create_task(&request));
    assert_eq!(failed.unwrap().error.as_deref(), Some("no credit"));
    assert_kind!(
        service.wait_for_status(0, TaskStatus::COMPLETED).await.unwrap_err(),
        TaskFailed { .. }
    );
}

#[tokio::test]
async fn thinking_holds_the_task_and_a_broken_script_fails_it() {
    let (_service, client) = fake(endless().reply("never")).await;
    let uuid = client.create_task(&request()).await.unwrap().uuid;
    assert_eq!(client.get_task(uuid).await.unwrap().status.as_str(), "running");

    let (_service, client) = fake(Script::new().then(|_| panic!("broken"))).await;
    assert_eq!(client.run_task(request(), options()).await.unwrap().status, TaskStatus::FAILED);
}

#[tokio::test]
async fn it_can_be_dropped_by_a_task_that_has_not_yielded_for_long() {
    use tokio::task::coop::{consume_budget, has_budget_remaining};

    let service = FakeService::start(Script::new()).await;
    // On a thread of its own, so that a drop that hangs fails the test.
    let dropping = std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            while has_budget_remaining() {
                consume_budget().await;
            }
            drop(service);
        });
    });
    until(|| dropping.is_finished()).await;
    dropping.join().unwrap();
}

#[tokio::test]
async fn the_token_looks_like_a_jwt_and_call_ids_can_be_unique() {
    let (service, client) = fake(one_call()).await;
    assert_eq!(service.token().split('.').count(), 3);
    service.use_unique_call_ids();
    for _ in 0..2 {
        client.create_task(&request()).await.unwrap();
    }
    let tasks = service.tasks();
    assert_ne!(tasks[0].rounds[0].calls[0].id, tasks[1].rounds[0].calls[0].id);
}
