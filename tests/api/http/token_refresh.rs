//! A token provider replaces a token that has expired.

use std::iter::repeat;
use std::sync::Arc;
use std::time::Duration;

use aist_client::testing::{FakeService, Fault, Route, Script};
use aist_client::{Cleanup, Client, HandlerMap, HandlerResult};
use futures_util::future::join_all;
use serde_json::Value;

use crate::support::*;

/// A client that gets the service's current token, and a log of the times that it asked.
async fn refreshing(script: Script) -> (Arc<FakeService>, Client, Log<()>) {
    let service = Arc::new(FakeService::start(script).await);
    let issuer = Arc::clone(&service);
    let asked = Log::new();
    let log = asked.clone();
    let builder = builder(service.url(), service.token()).token_provider(move || {
        log.push(());
        std::future::ready(Ok(format!("Bearer {}\n", issuer.token())))
    });
    (service, builder.build().unwrap(), asked)
}

#[tokio::test]
async fn a_token_that_expires_mid_run_is_replaced_for_the_submit_and_for_clean_up() {
    for (fails, status) in [(false, "completed"), (true, "canceled")] {
        let (service, client, asked) = refreshing(one_call()).await;
        let issuer = Arc::clone(&service);
        let handlers = HandlerMap::new().on("work", move |_: Value| {
            issuer.set_token("second");
            async move { if fails { HandlerResult::Err("no".into()) } else { Ok(()) } }
        });
        let outcome = client.run_task(request(), options().tools(handlers)).await;
        assert_eq!(outcome.err().map(|error| error.cleanup()), fails.then_some(Cleanup::Confirmed));
        assert_eq!(statuses(&service), [status]);
        assert_eq!(asked.entries().len(), 1);
    }
}

#[tokio::test]
async fn requests_that_fail_together_share_one_refresh() {
    let (service, client, asked) = refreshing(Script::new()).await;
    service.set_token("second");
    let runs = join_all((0..5).map(|_| client.run_task(request(), options()))).await;
    assert!(runs.iter().all(Result::is_ok), "{runs:?}");
    assert_eq!((service.tasks().len(), asked.entries().len()), (5, 1));
}

#[tokio::test]
async fn a_401_gets_one_more_try_and_a_403_none() {
    for (status, tries) in [(401, 2), (403, 1)] {
        let (service, client, asked) = refreshing(Script::new()).await;
        service.inject(Route::GetTask, repeat(Fault::Status(status)));
        assert_eq!(client.get_task("t1").await.unwrap_err().status(), Some(status));
        assert_eq!(
            (service.request_count(Route::GetTask), asked.entries().len()),
            (tries, tries - 1)
        );
    }
}

#[tokio::test]
async fn with_no_first_token_the_provider_is_asked_before_any_request() {
    let service = FakeService::start(Script::new()).await;
    let token = service.token();
    let builder =
        builder(service.url(), "").token_provider(move || std::future::ready(Ok(token.clone())));
    builder.build().unwrap().create_task(&request()).await.unwrap();
    assert_eq!(service.request_count(Route::CreateTask), 1);
}

#[tokio::test]
async fn a_provider_that_fails_is_named_and_makes_no_task() {
    let service = FakeService::start(Script::new()).await;
    let unsigned = || builder(service.url(), "").request_timeout(Duration::from_millis(50));
    for (builder, cause) in [
        (unsigned().token_provider(|| async { Err("vault is sealed".into()) }), "sealed"),
        (unsigned().token_provider(|| async { panic!("oops") }), "panicked"),
        (unsigned().token_provider(|| async { Ok(" ".into()) }), "empty"),
        (unsigned().token_provider(std::future::pending), "deadline"),
    ] {
        let error = builder.build().unwrap().run_task(request(), options()).await.unwrap_err();
        assert_kind!(error, TokenProvider { .. });
        assert!(!error.may_have_created_task());
        assert_mentions(with_causes(error), &[cause]);
    }
}
