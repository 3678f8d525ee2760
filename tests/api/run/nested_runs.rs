//! A handler may start a run on its own client. That run fails only if no slot can ever come free.

use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::testing::{FakeService, Script};
use aist_client::{
    CancellationToken, Client, Event, HandlerResult, RunOptions, TaskRequest, Tool, text_input,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::support::*;

async fn limited(limit: usize, has_journal: bool) -> (FakeService, Client, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let script = Script::new().then(|task| match task.question().as_str() {
        "Inner" => Script::new().reply("inner answer"),
        _ => {
            Script::new().call("work", json!({})).reply_with(|task| task.outputs()[0].text().into())
        }
    });
    let service = FakeService::start(script).await;
    let mut builder = builder(service.url(), service.token()).max_active_tasks(limit);
    if has_journal {
        builder = builder.journal(Journal::open(folder.path().join("runs.db")).await.unwrap());
    }
    (service, builder.build().unwrap(), folder)
}

/// Options whose tool runs `question` on `client`, and answers with the text of its task or its error.
fn nesting(client: &Client, question: &'static str, inner: RunOptions) -> RunOptions {
    let client = client.clone();
    options().tools([Tool::typed("work", "", move |(): ()| {
        let client = client.clone();
        let inner = inner.clone();
        async move {
            let outcome = client.run_task(TaskRequest::new(1, [text_input(question)]), inner).await;
            HandlerResult::Ok(outcome.map_or_else(|error| error.to_string(), |task| task.text()))
        }
    })])
}

async fn answer(client: &Client, options: RunOptions) -> String {
    let run = timeout(Duration::from_secs(30), client.run_task(request(), options));
    run.await.expect("the runs wait for each other").unwrap().text()
}

#[tokio::test]
async fn an_inner_run_fails_with_the_cause_if_its_outer_runs_hold_every_slot() {
    for has_journal in [false, true] {
        let (_service, client, _folder) = limited(2, has_journal).await;
        let one_deep = nesting(&client, "Inner", options());
        let two_deep = nesting(&client, "Hello", one_deep.clone());
        assert_mentions(answer(&client, two_deep).await, &["handler", "`max_active_tasks`"]);
        assert_eq!(answer(&client, one_deep).await, "inner answer");
    }
}

#[tokio::test]
async fn of_the_inner_runs_that_wait_for_each_other_only_one_fails() {
    for has_journal in [false, true] {
        let (service, client, _folder) = limited(2, has_journal).await;
        let both_started = std::sync::Arc::new(tokio::sync::Barrier::new(2));
        let options = nesting(&client, "Inner", options()).guard(move |_, _| {
            let both_started = both_started.clone();
            async move {
                both_started.wait().await;
                Ok(aist_client::Verdict::allow())
            }
        });
        let (one, other) = tokio::join!(answer(&client, options.clone()), answer(&client, options));
        assert!((one == "inner answer") != (other == "inner answer"), "{one} {other}");
        assert_eq!(statuses(&service), ["completed"; 3]);
    }
}

#[tokio::test]
async fn an_inner_run_waits_behind_a_healthy_one() {
    for has_journal in [false, true] {
        let (_service, client, _folder) = limited(2, has_journal).await;
        let started = CancellationToken::new();
        let queued = CancellationToken::new();
        let healthy =
            options().tools([stuck_tool("work", &started)]).cancellation_token(queued.clone());
        let healthy = spawn_run(&client, healthy);
        started.cancelled().await;
        let inner = options().on_event(move |event| {
            if matches!(event, Event::Queued { .. }) {
                queued.cancel();
            }
        });
        assert_eq!(answer(&client, nesting(&client, "Inner", inner)).await, "inner answer");
        assert_kind!(healthy.await.unwrap().unwrap_err(), Cancelled { .. });
    }
}

#[tokio::test]
async fn an_inner_run_that_has_its_outcome_stored_needs_no_slot() {
    let (_service, client, _folder) = limited(1, true).await;
    let inner = options().key("inner");
    client.run_task(TaskRequest::new(1, [text_input("Inner")]), inner.clone()).await.unwrap();
    assert_eq!(answer(&client, nesting(&client, "Inner", inner)).await, "inner answer");
}
