//! What a handler learns about its call and its run.

use aist_client::testing::Script;
use aist_client::{CancellationToken, HandlerResult, Tool, ToolContext};
use serde_json::json;

use crate::support::*;

struct User(&'static str);

async fn describe((): (), context: ToolContext) -> HandlerResult<String> {
    let user = context.state::<User>()?.0;
    let credit = context.state::<u32>()?;
    let name = context.tool_name();
    let id = context.call_id();
    let round = context.round();
    Ok(format!("{user} {credit} {name} {id} {round} {}", context.task_uuid().unwrap_or("none")))
}

#[tokio::test]
async fn one_set_of_tools_serves_many_users() {
    let script = Script::new().call("me", json!({})).call("me", json!({}));
    let (_service, client) = fake(script.reply_with(|task| task.outputs()[1].text().into())).await;
    let shared =
        options().tools([Tool::typed("me", "", describe)]).state(User("nobody")).state(5_u32);
    let run = |user| client.run_task(request(), shared.clone().state(User(user)));
    let (first, second) = tokio::try_join!(run("u1"), run("u2")).unwrap();
    assert_eq!(first.text(), format!("u1 5 me call-2 2 {}", first.uuid));
    assert_eq!(second.text(), format!("u2 5 me call-2 2 {}", second.uuid));
}

#[tokio::test]
async fn a_test_brings_its_own_context_and_missing_state_is_an_error() {
    let tool = Tool::typed("me", "", describe);
    let context = ToolContext::new()
        .with_state(User("u1"))
        .with_call_id("c")
        .with_round(3)
        .with_task_uuid("t");
    let error = tool.call(json!({}), context.clone()).await.unwrap_err();
    assert_mentions(with_causes(error), &["no state of type `u32`"]);
    assert_eq!(
        tool.call(json!({}), context.with_state(5_u32)).await.unwrap().text(),
        "u1 5 me c 3 t"
    );
}

#[tokio::test]
async fn the_token_fires_only_when_the_call_is_abandoned() {
    let (_service, client) = fake(one_call()).await;
    let tokens = Log::new();
    let tool = |hangs: bool, started: &CancellationToken| {
        let log = tokens.clone();
        let started = started.clone();
        Tool::typed("work", "", move |(): (), context: ToolContext| {
            log.push(context.cancellation_token().clone());
            started.cancel();
            tokio::time::sleep(if hangs { HOUR } else { TICK })
        })
    };
    let unused = CancellationToken::new();
    let stop = CancellationToken::new();
    let dropped = CancellationToken::new();

    client.run_task(request(), options().tools([tool(false, &unused)])).await.unwrap();
    client.run_task(request(), options().tools([tool(true, &unused).timeout(TICK)])).await.unwrap();
    let stopped = options().tools([tool(true, &stop)]).cancellation_token(stop);
    client.run_task(request(), stopped).await.unwrap_err();
    dropped
        .run_until_cancelled(client.run_task(request(), options().tools([tool(true, &dropped)])))
        .await;

    let fired: Vec<_> = tokens.entries().iter().map(CancellationToken::is_cancelled).collect();
    assert_eq!(fired, [false, true, true, true]);
}

#[tokio::test]
async fn a_test_can_fire_the_token() {
    let tool = Tool::typed("work", "", |(): (), context: ToolContext| async move {
        context.cancellation_token().cancelled().await;
        "gave up"
    });
    let token = CancellationToken::new();
    token.cancel();
    let output = tool.call(json!({}), ToolContext::new().with_cancellation_token(token)).await;
    assert_eq!(output.unwrap().text(), "gave up");
}
