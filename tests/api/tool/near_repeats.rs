//! A call that is only alike to an open one is refused, and takes nothing over.

use std::net::IpAddr;

use aist_client::ToolOutcome::{Content, Refused, TimedOut};
use aist_client::testing::Script;
use aist_client::{Resolution, Tool, ToolCall};
use serde_json::{Value, json};

use super::likeness::Likeness::{Alike, Invalid, Same};
use super::likeness::{after_the_first, check, given, typed};
use crate::support::bank::{Try, keys_in_doubt, outcomes, paying_tool};
use crate::support::*;

fn exact() -> Value {
    json!({ "order": 1 })
}

fn near() -> Value {
    json!({ "order": 1, "note": null })
}

fn both() -> [ToolCall; 2] {
    [ToolCall::new("a", "work", exact()), ToolCall::new("b", "work", near())]
}

#[tokio::test]
async fn it_is_refused_whatever_the_tool_is_marked_as() {
    let reconciling =
        |tool: Tool| tool.reconcile(|_, _| async { Ok(Resolution::did_not_happen()) });
    for mark in [|tool| tool, Tool::idempotent, reconciling] {
        let (service, client) =
            fake(Script::new().call("work", exact()).call("work", near())).await;
        let (tool, tries) = paying_tool(&[Try::TimesOut]);
        let task = client.run_task(request(), options().tools([mark(tool)])).await.unwrap();
        assert_eq!(outcomes(task.report()), [(TimedOut, true), (Refused, false)]);
        assert_eq!(keys_in_doubt(task.report()), tries.entries());
        let words = ["may have had its effect", "neither run nor stored", "do not repeat"];
        assert_mentions(service.tasks()[0].outputs()[1].text(), &words);
    }
}

#[tokio::test]
async fn the_exact_repeat_still_has_the_first_key_afterwards() {
    let calls = [&exact(), &near(), &near(), &exact()];
    assert_eq!(after_the_first(given(None).idempotent(), &calls).await, [Alike, Alike, Same]);
}

#[tokio::test]
async fn two_new_calls_of_one_round_both_run_and_each_keeps_its_key() {
    let (_service, client) = fake(Script::new().calls(both()).call("work", exact())).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut, Try::TimesOut]);
    client.run_task(request(), options().tools([tool.idempotent()])).await.unwrap();
    let [first, second, repeat] = tries.entries().try_into().unwrap();
    assert!(first != second && repeat == first, "{:?}", tries.entries());
}

#[tokio::test]
async fn it_is_refused_beside_a_repeat_that_succeeds_until_the_model_has_read_that() {
    for at_once in [1, 2] {
        let script = Script::new().call("work", exact()).calls(both()).call("work", near());
        let (_service, client) = fake(script).await;
        let (tool, _) = paying_tool(&[Try::TimesOut]);
        let options = options().tools([tool.idempotent()]).max_concurrent_calls(at_once);
        let task = client.run_task(request(), options).await.unwrap();
        let expected = [(TimedOut, true), (Content, false), (Refused, false), (Content, false)];
        assert_eq!(outcomes(task.report()), expected);
    }
}

#[tokio::test]
async fn a_call_that_the_schema_or_serde_refuses_hears_what_is_wrong() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[expect(dead_code, reason = "only how it is read matters")]
    struct Ban {
        address: Option<IpAddr>,
        days: Option<u8>,
    }
    let cases = [
        (json!({}), json!({ "days": "" }), Invalid),
        (json!({}), json!({ "address": "" }), Invalid),
        (json!({}), json!({ "reason": "spam" }), Invalid),
    ];
    check(typed::<Ban>(), cases).await;
}
