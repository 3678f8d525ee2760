//! The model's repeat of a call in doubt is the same call, in a run with no journal and in the chat loop.

use aist_client::chat::{ChatOptions, execute};
use aist_client::testing::Script;
use aist_client::{HandlerMap, Resolution, Tool, ToolCall, ToolSet};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::bank::{Try, paying_tool, paying_tool_for};
use crate::support::chat::{asks, call, hello, model, results, says};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Loop {
    Task,
    Chat,
}

const LOOPS: [Loop; 2] = [Loop::Task, Loop::Chat];

impl Loop {
    /// Calls `work` in one round for each of `arguments`, and returns what the model has read.
    async fn play(self, tools: impl Into<ToolSet>, arguments: &[Value]) -> Vec<String> {
        match self {
            Self::Task => {
                let add_call = |script: Script, given: &Value| script.call("work", given.clone());
                let (service, client) = fake(arguments.iter().fold(Script::new(), add_call)).await;
                let options = options().tools(tools).report_faults_to_model(true);
                client.run_task(request(), options).await.unwrap();
                service.tasks()[0].outputs().iter().map(|output| output.text().into()).collect()
            }
            Self::Chat => {
                let calls =
                    arguments.iter().map(|given| asks(&[call("c", "work", given.to_string())]));
                let (_server, provider) = model(calls.chain([says("done")])).await;
                let mut conversation = hello();
                execute(&provider, &mut conversation, ChatOptions::new().tools(tools))
                    .await
                    .unwrap();
                results(&conversation)
            }
        }
    }

    async fn repeat(self, tool: Tool, times: usize) -> Vec<String> {
        self.play([tool], &vec![json!({}); times]).await
    }
}

#[tokio::test]
async fn a_repeat_is_refused_after_a_timeout_an_error_a_panic_or_the_handlers_own_doubt() {
    for kind in LOOPS {
        for first in [Try::TimesOut, Try::Fails, Try::Panics, Try::Doubts] {
            let (tool, tries) = paying_tool(&[first]);
            let told = kind.repeat(tool, 3).await;
            assert_eq!(tries.entries().len(), 1, "{kind:?} {first:?}");
            assert_mentions(&told[0], &["may have had its effect"]);
            assert_mentions(&told[2], &["not run again"]);
        }
    }
}

#[tokio::test]
async fn a_tool_that_only_reads_runs_again_and_the_model_gets_no_warning() {
    for kind in LOOPS {
        let (tool, _) = paying_tool(&[Try::TimesOut, Try::Fails, Try::Doubts]);
        let told = kind.repeat(tool.read_only(), 4).await;
        assert!(!told.concat().contains("effect"), "{told:?}");
        assert_eq!(told[3], "receipt");
    }
}

#[tokio::test]
async fn a_mapped_handler_counts_as_having_effects() {
    for kind in LOOPS {
        let tries = Log::new();
        let log = tries.clone();
        let handlers = HandlerMap::new().on("work", move |(): ()| {
            log.push(());
            async { aist_client::HandlerResult::<()>::Err("the line broke".into()) }
        });
        kind.play(handlers, &[json!({}), json!({})]).await;
        assert_eq!(tries.entries().len(), 1);
    }
}

#[tokio::test]
async fn an_idempotent_tool_keeps_its_key_through_a_tool_error_until_it_returns_content() {
    for kind in LOOPS {
        let (tool, tries) = paying_tool(&[Try::TimesOut, Try::Declines]);
        let told = kind.repeat(tool.idempotent(), 4).await;
        let keys = tries.entries();
        assert!(keys[0] == keys[1] && keys[1] == keys[2] && keys[2] != keys[3], "{keys:?}");
        assert_mentions(&told[1], &["the bank is busy", "an earlier try may have had its effect"]);
    }
}

#[tokio::test]
async fn reconcile_is_asked_before_a_repeat_runs() {
    for kind in LOOPS {
        let (tool, tries) = paying_tool(&[Try::Fails]);
        let tool = tool.reconcile(|_, _| async { Ok(Resolution::happened("found")) });
        assert_eq!(kind.repeat(tool, 2).await[1], "found");
        assert_eq!(tries.entries().len(), 1);
    }
}

#[tokio::test]
async fn a_tool_error_on_a_first_try_leaves_no_doubt() {
    for kind in LOOPS {
        let (tool, tries) = paying_tool(&[Try::Declines]);
        let told = kind.repeat(tool, 2).await;
        assert!(!told[0].contains("effect"), "{told:?}");
        assert_eq!(told[1], "receipt");
        assert_ne!(tries.entries()[0], tries.entries()[1]);
    }
}

#[tokio::test]
async fn two_equal_new_calls_of_one_round_both_run() {
    let twins = ["a", "b"].map(|id| ToolCall::new(id, "work", json!({})));
    let (_service, client) = fake(Script::new().calls(twins)).await;
    let (tool, tries) = paying_tool(&[Try::TimesOut]);
    client.run_task(request(), options().tools([tool])).await.unwrap();
    let [first, second] = tries.entries().try_into().unwrap();
    assert_ne!(first, second);
}

/// Whether a tool with arguments of type `A` runs `second` after `first` has failed.
async fn is_another_call<A: serde::de::DeserializeOwned + Send + 'static>(
    schema: Option<Value>,
    first: Value,
    second: Value,
) -> bool {
    let (tool, tries) = paying_tool_for::<A>(schema, &[Try::Fails]);
    let told = Loop::Task.play([tool], &[first, second]).await;
    assert!(!told.concat().contains("invalid"), "{told:?}");
    tries.entries().len() == 2
}

#[tokio::test]
async fn numbers_compare_by_value_and_null_equals_left_out_at_any_depth() {
    for (first, second, is_other) in [
        (json!({ "a": 10 }), json!({ "a": 10.0 }), false),
        (json!({ "a": [{ "b": -0.0 }] }), json!({ "a": [{ "b": 0, "c": null }] }), false),
        (json!({ "a": 1, "note": null }), json!({ "a": 1 }), false),
        (json!({ "a": 10 }), json!({ "a": 10.5 }), true),
        (json!({ "a": 10 }), json!({ "a": "10" }), true),
        (json!({ "a": [1] }), json!({ "a": [1, null] }), true),
        (json!({ "a": 1 }), json!({ "a": 1, "note": "again" }), true),
        (json!({ "a": 9_007_199_254_740_993_u64 }), json!({ "a": 9_007_199_254_740_992.0 }), true),
    ] {
        let shown = format!("{first} {second}");
        assert_eq!(is_another_call::<Value>(None, first, second).await, is_other, "{shown}");
    }
}

#[expect(dead_code, reason = "only how they are deserialized matters")]
mod types {
    use schemars::JsonSchema;

    use super::Deserialize;

    #[derive(Deserialize)]
    pub(super) struct Refund {
        #[serde(alias = "sum")]
        amount: Option<u32>,
        lines: Option<Vec<Refund>>,
        by_id: Option<std::collections::HashMap<u32, Refund>>,
    }

    #[derive(Deserialize)]
    #[serde(tag = "action")]
    pub(super) enum Tagged {
        Refund(Refund),
    }

    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    pub(super) enum Untagged {
        Partly { order: u32, amount: u32 },
        Wholly { order: u32 },
    }
}

#[tokio::test]
async fn a_property_that_the_type_skips_does_not_count_and_an_alias_does() {
    for (first, second, is_other) in [
        (json!({ "amount": 1 }), json!({ "amount": 1, "why": "again" }), false),
        (json!({ "lines": [{ "why": "a" }] }), json!({ "lines": [{ "why": "b" }] }), false),
        (json!({ "by_id": { "7": {} } }), json!({ "by_id": { "7": { "why": "b" } } }), false),
        (json!({ "amount": 1 }), json!({ "why": "again" }), true),
        (json!({ "sum": 1 }), json!({ "sum": 2 }), true),
    ] {
        let shown = format!("{first} {second}");
        assert_eq!(
            is_another_call::<types::Refund>(None, first, second).await,
            is_other,
            "{shown}"
        );
    }
}

#[tokio::test]
async fn the_same_holds_for_enums() {
    let refund = |sum: u32, why: &str| json!({ "action": "Refund", "sum": sum, "why": why });
    assert!(!is_another_call::<types::Tagged>(None, refund(1, "a"), refund(1, "b")).await);
    assert!(is_another_call::<types::Tagged>(None, refund(1, "a"), refund(2, "a")).await);

    let schema = Some(schemars::schema_for!(types::Untagged).to_value());
    let refund = |amount: u32| json!({ "order": 7, "amount": amount });
    assert!(is_another_call::<types::Untagged>(schema, refund(1), refund(2)).await);
}
