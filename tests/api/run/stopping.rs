//! The deadline and the token end a run wherever it is. What they interrupt would never end.

use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, HandlerMap, ToolCall};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_fired_token_or_a_spent_deadline_sends_nothing() {
    let (service, client) = fake(one_call()).await;
    let token = CancellationToken::new();
    token.cancel();
    let error = client.run_task(request(), options().cancellation_token(token)).await.unwrap_err();
    assert_kind!(error, Cancelled { .. });
    let error = client.run_task(request(), options().timeout(Duration::ZERO)).await.unwrap_err();
    assert_kind!(error, Timeout { .. });
    assert_eq!(service.request_count(Route::CreateTask), 0);
}

#[tokio::test]
async fn one_deadline_covers_many_quick_polls_and_names_the_status() {
    let (_server, client) = polled_as([task("dreaming")]).await;
    let error =
        client.run_task(request(), options().timeout(Duration::from_secs(2))).await.unwrap_err();
    assert_kind!(error, Timeout { .. });
    assert_mentions(error, &["2s", "`dreaming`", "t1"]);
}

#[tokio::test]
async fn the_deadline_ends_a_sleep_a_request_and_a_handler() {
    let (service, client) = fake(one_call()).await;
    let started = CancellationToken::new();
    let polls = || service.request_count(Route::GetTask);
    service.inject(Route::GetTask, [Fault::Delay(HOUR)]);
    let places: [(_, &dyn Fn() -> bool); 3] = [
        (options().poll_interval(Duration::MAX), &|| service.tasks().len() == 1),
        (options(), &|| polls() == 1),
        (options().tools([stuck_tool("work", &started)]), &|| started.is_cancelled()),
    ];
    for (options, is_there) in places {
        // The deadline passes only once the run is in the place under test.
        let run =
            spawn_run(&client, options.timeout(Duration::from_secs(20)).cleanup_timeout(TICK));
        until(is_there).await;
        tokio::time::sleep(5 * TICK).await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(20)).await;
        tokio::time::resume();
        let outcome = tokio::time::timeout(Duration::from_secs(5), run).await;
        assert_kind!(outcome.expect("the run went on").unwrap().unwrap_err(), Timeout { .. });
        client.wait_for_cleanup().await;
    }
    assert_eq!(polls(), 2);
}

#[tokio::test]
async fn the_token_ends_a_sleep_and_a_handler() {
    let (service, client) = fake(one_call()).await;
    let token = CancellationToken::new();
    let sleeping = options().poll_interval(HOUR).cancellation_token(token.clone());
    let (outcome, ()) = tokio::join!(client.run_task(request(), sleeping), async {
        until(|| !service.tasks().is_empty()).await;
        token.cancel();
    });
    assert_kind!(outcome.unwrap_err(), Cancelled { .. });

    let token = CancellationToken::new();
    let working = options().tools([stuck_tool("work", &token)]).cancellation_token(token);
    assert_kind!(client.run_task(request(), working).await.unwrap_err(), Cancelled { .. });
}

#[tokio::test]
async fn nothing_starts_after_the_token_even_with_no_await_in_between() {
    for names in [&["stop", "work"][..], &["stop"]] {
        let calls = names.iter().map(|name| ToolCall::new(*name, *name, json!({})));
        let (service, client) = fake(Script::new().calls(calls)).await;
        let token = CancellationToken::new();
        let runs = Log::new();
        let fire = token.clone();
        let log = runs.clone();
        let handlers = HandlerMap::new()
            .on("stop", move |_: Value| {
                fire.cancel();
                async {}
            })
            .on("work", move |args: Value| {
                log.push(args);
                async {}
            });
        let run = client.run_task(request(), options().tools(handlers).cancellation_token(token));
        assert_kind!(run.await.unwrap_err(), Cancelled { .. });
        assert!(runs.entries().is_empty());
        assert_eq!(service.request_count(Route::SubmitToolResults), 0);
    }
}
