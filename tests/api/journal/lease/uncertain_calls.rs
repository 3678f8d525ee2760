//! A call that may have had its effect is named as such, and a keyed run does not repeat it.

use aist_client::testing::Script;
use aist_client::{CancellationToken, ErrorKind, Event, RunOptions, Tool, ToolOutput};
use serde_json::{Value, json};

use crate::journal::store::*;
use crate::support::*;

/// The tool `work`, which times out on its first call, and its calls' arguments.
fn slow_at_first() -> (Tool, Log<Value>) {
    let runs = Log::new();
    let log = runs.clone();
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let tool = Tool::new("work", "", schema, move |arguments: Value| {
        log.push(arguments);
        tokio::time::sleep(if log.entries().len() == 1 { HOUR } else { TICK })
    });
    (tool.timeout(50 * TICK), runs)
}

/// The model repeats its call in another spelling, and then makes a different one.
fn insistent() -> Script {
    Script::new()
        .call("work", json!({ "n": 1 }))
        .call("Work", json!({ "n": "1" }))
        .call("work", json!({ "n": 2 }))
}

on_both_stores!(
    a_repeat_after_a_timeout_is_refused_unless_the_tool_is_idempotent,
    a_repeat_after_an_unknown_outcome_is_refused_by_every_later_owner,
    an_error_names_the_call_that_it_cut_short,
);

async fn a_repeat_after_a_timeout_is_refused_unless_the_tool_is_idempotent(store: &Store) {
    let (service, client) = store.start(insistent()).await;
    for (key, is_idempotent, calls) in
        [(Some("a"), false, 2), (Some("b"), true, 3), (None, false, 2)]
    {
        let (tool, runs) = slow_at_first();
        let options = options().tools([if is_idempotent { tool.idempotent() } else { tool }]);
        client.run_task(request(), key.into_iter().fold(options, RunOptions::key)).await.unwrap();
        assert_eq!(runs.entries().len(), calls, "{key:?}");
        let task = service.tasks().pop().unwrap();
        assert_mentions(task.outputs()[0].text(), &["may have had its effect"]);
    }
    let task = service.tasks().remove(0);
    let reasons: Vec<_> = task.outputs().into_iter().map(ToolOutput::reason).collect();
    assert_eq!(reasons, [Some("timeout"), Some("refused"), None]);
}

async fn a_repeat_after_an_unknown_outcome_is_refused_by_every_later_owner(store: &Store) {
    let (_service, client) = store.start(insistent()).await;
    drop_in_handler(&client, "work", options()).await;
    let (tool, runs) = slow_at_first();
    let deploy = CancellationToken::new();
    let telling = keyed(&tool).report_faults_to_model(true);
    let leaving = telling.clone().detach_token(deploy.clone()).on_event(move |event| {
        if matches!(event, Event::ResultsSent { .. }) {
            deploy.cancel();
        }
    });
    assert_kind!(client.run_task(request(), leaving).await.unwrap_err(), Detached { .. });
    client.run_task(request(), telling).await.unwrap();
    assert_eq!(runs.entries(), [json!({ "n": 2 })]);
}

async fn an_error_names_the_call_that_it_cut_short(store: &Store) {
    let (service, client) = store.start(one_call()).await;
    let plain = service.client_builder().build().unwrap();
    let stopped = || {
        let token = CancellationToken::new();
        options().tools([stuck_tool("work", &token)]).cancellation_token(token)
    };
    let timed =
        options().tools([stuck_tool("work", &CancellationToken::new())]).timeout(200 * TICK);
    for (client, options) in [
        (&plain, stopped()),
        (&plain, timed),
        (&client, stopped().key("k")),
        (&client, options().key("k")),
    ] {
        let error = client.run_task(request(), options).await.unwrap_err();
        assert!(matches!(error.kind(), ErrorKind::Cancelled { .. } | ErrorKind::Timeout { .. }));
        assert_mentions(error, &["`work`", "call-1", "may have had"]);
    }
}
