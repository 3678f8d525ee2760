//! The model's repeat of a call in doubt is the same call, in a run with no journal and in the chat loop.

use aist_client::chat::{ChatOptions, execute};
use aist_client::testing::Script;
use aist_client::{HandlerMap, Resolution, Tool, ToolCall, ToolSet};
use serde_json::{Value, json};

use crate::support::bank::{Try, paying_tool};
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
