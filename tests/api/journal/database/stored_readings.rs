//! A stored call that has unlisted properties can still be reconciled and finished, once it has started. Its
//! repeat is still the same call. One that never started is validated as a new call is.

use aist_client::testing::{FakeService, Script};
use aist_client::{Client, HandlerResult, Resolution, Task, Tool, ToolContext};
use serde_json::{Value, json};

use super::stored_version::version_2;
use crate::journal::store::*;
use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u32,
    #[serde(alias = "sum")]
    cents: Option<u32>,
}

on_both_stores!(
    an_approval_runs_only_with_a_tool_that_takes_all_its_properties,
    a_call_that_had_started_runs_again_or_is_reconciled,
    a_repeat_of_a_stored_call_is_the_same_call,
);

fn stored_arguments() -> Value {
    json!({ "order": 1, "sum": 5, "why": "late" })
}

/// Loads the rows. The model makes the stored call, and then the `later` ones.
async fn load(store: &Store, later: &[Value]) -> (FakeService, Client) {
    let first = Script::new().call("refund", stored_arguments());
    let script = later.iter().fold(first, |script, call| script.call("refund", call.clone()));
    let (service, client) = fake(script).await;
    let mut rows = include_str!("../../../fixtures/journal-v2-unlisted-properties.sql").to_owned();
    for number in 12..=14 {
        rows = with_live_task(&rows, number, &client).await;
    }
    store.execute(&version_2(store)).await;
    store.execute(&rows).await;
    let client = store.client(&service).await;
    (service, client)
}

fn refund() -> Tool {
    Tool::typed("refund", "", |refund: Refund, context: ToolContext| async move {
        format!("{:?} for {} under {}", refund.cents, refund.order, context.idempotency_key())
    })
}

async fn finish(client: &Client, key: &str, tool: Tool) -> Task {
    client.run_task(request(), options().key(key).tools([tool])).await.unwrap()
}

fn outputs(task: &Task) -> Vec<&str> {
    task.report().calls().iter().filter_map(|call| Some(call.output.as_ref()?.text())).collect()
}

async fn an_approval_runs_only_with_a_tool_that_takes_all_its_properties(store: &Store) {
    let (_service, client) = load(store, &[]).await;
    let journal = store.open().await;
    let calls = journal.deferred_calls().await.unwrap();
    let call = calls.iter().find(|call| call.key.as_deref() == Some("deferred")).unwrap();
    let given = |takes_others: bool| {
        let schema = json!({ "properties": { "order": {} }, "additionalProperties": takes_others });
        Tool::new("refund", "", schema, |arguments: Value| async { arguments })
    };
    for closed in [refund(), given(false)] {
        let error = client.approve_call(&call.id, deferring(closed)).await.unwrap_err();
        assert_kind!(error, InvalidInput { .. });
        assert_mentions(error, &["why: ", "undecided"]);
        assert_eq!(journal.deferred_calls().await.unwrap(), calls);
    }
    let output = client.approve_call(&call.id, deferring(given(true))).await.unwrap();
    assert_eq!(echoed(&output), Ok(stored_arguments()));
}

async fn a_call_that_had_started_runs_again_or_is_reconciled(store: &Store) {
    let (_service, client) = load(store, &[]).await;
    let asked = Log::new();
    let log = asked.clone();
    let reconciling = refund().reconcile(move |call, _| {
        log.push(call.arguments);
        async { HandlerResult::Ok(Resolution::did_not_happen()) }
    });
    for (key, tool) in [("cut short", reconciling), ("reopened", refund())] {
        assert_mentions(outputs(&finish(&client, key, tool).await)[0], &["Some(5) for 1"]);
    }
    assert_eq!(asked.entries(), [stored_arguments()]);
}

async fn a_repeat_of_a_stored_call_is_the_same_call(store: &Store) {
    let later = [json!({ "order": 1, "sum": 900 }), json!({ "order": 1 }), stored_arguments()];
    let (_service, client) = load(store, &later).await;
    let task = finish(&client, "timed out", refund().idempotent()).await;
    let [with_another_sum, with_no_sum, exact] = outputs(&task).try_into().unwrap();
    assert_mentions(with_another_sum, &["invalid arguments"]);
    assert_mentions(with_no_sum, &["neither run nor stored"]);
    assert_mentions(exact, &["Some(5) for 1 under 04f1f0408ee9272fb643947e6bf1ce55-1-0"]);
}
