//! The fake service takes its rounds and its answer from a chat provider.

use aist_client::chat::{ChatRequest, Completion, Provider};
use aist_client::testing::Script;
use aist_client::{CancellationToken, HandlerResult};
use serde_json::{Value, json};

use crate::support::chat::*;
use crate::support::*;

#[tokio::test]
async fn the_model_gets_the_tools_their_results_and_the_earlier_turns() {
    let (server, provider) = model([asks(&[call("", "work", "{\"n\": 1}")]), says("Done.")]).await;
    let (_service, client) = fake(Script::from_provider(provider)).await;
    let (tool, runs) = work_tool();
    let task = client.run_task(request(), options().tools([tool])).await.unwrap();
    assert_eq!((task.text(), runs.entries()), ("Done.".into(), vec![json!({ "n": 1 })]));
    client.run_task(request().turns(task.turn), options()).await.unwrap();

    let sent = sent(&server).await;
    let contents = |body: &Value| -> Value {
        body["messages"].as_array().unwrap().iter().map(|m| m["content"].clone()).collect()
    };
    assert_eq!(sent[0]["tools"][0]["function"]["name"], "work");
    assert_eq!(contents(&sent[1]), json!(["Hello", null, "run 1"]));
    assert_eq!(contents(&sent[2]), json!(["Hello", "Done.", "Hello"]));
}

#[tokio::test]
async fn a_providers_failure_fails_the_task_with_the_cause() {
    let (_server, provider) = model([json!({ "error": "no such model" })]).await;
    let (_service, client) = fake(Script::from_provider(provider)).await;
    let task = client.run_task(request(), options()).await.unwrap();
    assert_mentions(task.error_for_status().unwrap_err(), &["`failed`", "no such model"]);
}

#[tokio::test]
async fn a_cancel_drops_the_request() {
    struct Stuck {
        asked: CancellationToken,
        dropped: CancellationToken,
    }
    impl Provider for Stuck {
        async fn complete(&self, _: ChatRequest) -> HandlerResult<Completion> {
            let _on_drop = self.dropped.clone().drop_guard();
            self.asked.cancel();
            std::future::pending().await
        }
    }
    let asked = CancellationToken::new();
    let dropped = CancellationToken::new();
    let stuck = Stuck { asked: asked.clone(), dropped: dropped.clone() };
    let (_service, client) = fake(Script::from_provider(stuck)).await;
    client.run_task(request(), options().cancellation_token(asked)).await.unwrap_err();
    until(|| dropped.is_cancelled()).await;
}
