//! A run that ends early frees its own slot.

use std::iter::repeat;
use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, Event, HandlerMap, HandlerResult, TaskStatus};
use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, ResponseTemplate};

use crate::support::*;

fn failing() -> HandlerMap {
    HandlerMap::new()
        .on("work", |_: Value| async { HandlerResult::<()>::Err("db password".into()) })
}

fn panicking() -> HandlerMap {
    HandlerMap::new()
        .on("work", |args: Value| async move { assert!(args.is_null(), "db password") })
}

#[tokio::test]
async fn each_early_end_cancels_this_task_and_no_other() {
    let token = CancellationToken::new();
    let stuck = || [stuck_tool("work", &CancellationToken::new())];
    for (options, fault, cause) in [
        (options().tools(failing()), Fault::None, "`work` failed on call `call-1`"),
        (options().tools(panicking()), Fault::None, "panicked: db password"),
        (options(), Fault::None, "no handler"),
        (options().max_rounds(0), Fault::None, "0 rounds"),
        (options().tools(stuck()).timeout(Duration::from_secs(1)), Fault::None, "timed out"),
        (
            options().tools([stuck_tool("work", &token)]).cancellation_token(token),
            Fault::None,
            "token",
        ),
        (options(), Fault::Status(400), "HTTP 400"),
    ] {
        let (service, client) = fake(one_call()).await;
        client.create_task(&request()).await.unwrap();
        service.inject(Route::GetTask, [fault]);

        let error = client.run_task(request(), options).await.unwrap_err();

        assert_eq!(statuses(&service), ["interrupted", "canceled"]);
        let canceled = service.tasks().remove(1);
        assert!(!canceled.error.unwrap().contains("password"));
        assert_eq!(
            (error.task_uuid(), error.cleanup()),
            (Some(&*canceled.uuid), Cleanup::Confirmed)
        );
        assert_mentions(with_causes(error), &[cause, "was canceled"]);
    }
}

#[tokio::test]
async fn a_dropped_run_cancels_in_the_background() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::CancelTask, [Fault::Status(503); 3]);
    let started = CancellationToken::new();
    let run = spawn_run(&client, options().tools([stuck_tool("work", &started)]));
    started.cancelled().await;
    run.abort();
    assert!(run.await.unwrap_err().is_cancelled());

    client.wait_for_cleanup().await;
    assert_eq!(statuses(&service), ["canceled"]);
}

#[test]
fn a_run_can_be_dropped_outside_its_runtime_and_after_it() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (service, client) = runtime.block_on(fake(endless()));
    let [first, second] = [0, 1].map(|index| {
        let mut run = Box::pin(client.run_task(request(), options()));
        runtime.block_on(async {
            tokio::select! {
                outcome = &mut run => panic!("{outcome:?}"),
                _ = service.wait_for_status(index, TaskStatus::PENDING) => {}
            }
        });
        run
    });
    drop(first);
    runtime.block_on(client.wait_for_cleanup());
    drop(runtime);
    drop(second);
    assert_eq!(statuses(&service), ["canceled", "running"]);
}

#[tokio::test]
async fn a_panic_in_on_status_does_not_stop_the_run() {
    let (service, client) = fake(Script::new()).await;
    spawn_run(&client, options().on_status(|_| panic!("oops"))).await.unwrap().unwrap();
    assert_eq!(statuses(&service), ["completed"]);
}

#[tokio::test]
async fn a_create_in_flight_finishes_and_is_canceled() {
    for is_dropped in [false, true] {
        let (service, client) = fake(endless()).await;
        service.inject(Route::CreateTask, [Fault::Delay(Duration::from_millis(300))]);
        let token = CancellationToken::new();
        let mut run =
            Box::pin(client.run_task(request(), options().cancellation_token(token.clone())));
        tokio::select! {
            outcome = &mut run => panic!("{outcome:?}"),
            _ = service.wait_for_status(0, TaskStatus::PENDING) => token.cancel(),
        }
        if is_dropped {
            drop(run);
            client.wait_for_cleanup().await;
        } else {
            let error = run.await.unwrap_err();
            assert_eq!((error.task_uuid().is_some(), error.cleanup()), (true, Cleanup::Confirmed));
        }
        assert_eq!(statuses(&service), ["canceled"]);
    }
}

#[tokio::test]
async fn a_stopped_create_is_not_retried() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::CreateTask, [Fault::RetryAfter(50)]);
    let token = CancellationToken::new();
    let options = options().cancellation_token(token.clone()).on_event(move |_| token.cancel());

    let error = client.run_task(request(), options).await.unwrap_err();

    assert_kind!(error, Cancelled { .. });
    assert_eq!((error.may_have_created_task(), error.cleanup()), (false, Cleanup::NotNeeded));
    client.wait_for_cleanup().await;
    assert_eq!(service.request_count(Route::CreateTask), 1);
}

#[tokio::test]
async fn a_slow_cancel_is_pending_and_goes_on() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::CancelTask, repeat(Fault::Status(503)));
    let (options, events) = with_events(options().cleanup_timeout(TICK));

    let error = client.run_task(request(), options).await.unwrap_err();
    assert_eq!(error.cleanup(), Cleanup::Pending);
    assert_eq!(statuses(&service), ["interrupted"]);

    service.clear_faults();
    client.wait_for_cleanup().await;
    assert_eq!(statuses(&service), ["canceled"]);
    let last = events.entries().pop();
    assert!(matches!(last, Some(Event::Cleanup { outcome: Cleanup::Confirmed, .. })), "{last:?}");
}

#[tokio::test]
async fn a_failed_cancel_is_reported_beside_the_first_error() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::CancelTask, [Fault::Status(403)]);
    let (options, events) = with_events(options().tools(failing()));
    let error = client.run_task(request(), options).await.unwrap_err();
    assert_kind!(error, Handler { .. });
    assert_eq!((error.cleanup(), error.status()), (Cleanup::Failed, None));
    assert_mentions(error, &["may hold a slot"]);
    assert_mentions(format!("{:?}", events.entries().pop()), &["Cleanup", "Failed", "HTTP 403"]);
}

#[tokio::test]
async fn a_cancel_whose_reply_is_lost_is_still_confirmed() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::CancelTask, [Fault::LostReply]);
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_eq!(error.cleanup(), Cleanup::Confirmed);
}

#[tokio::test]
async fn a_task_that_ends_just_before_the_cancel_leaves_the_first_error() {
    let calls = json!([{ "id": "a", "name": "work" }]);
    let (server, client) = polled_as([interrupt(&calls), task("completed")]).await;
    Mock::given(path("/api/tasks/t1/cancel"))
        .respond_with(ResponseTemplate::new(409))
        .mount(&server)
        .await;
    let error = client.run_task(request(), options().tools(failing())).await.unwrap_err();
    assert_kind!(error, Handler { .. });
    assert_eq!(error.cleanup(), Cleanup::NotNeeded);
}

#[tokio::test]
async fn keep_task_on_error_cancels_nothing() {
    let (service, client) = fake(Script::new().call("work", json!({}))).await;
    let keeping = options().keep_task_on_error(true);
    let token = CancellationToken::new();
    let started = CancellationToken::new();
    for options in [
        keeping.clone().tools(failing()),
        keeping.clone().tools([stuck_tool("work", &token)]).cancellation_token(token),
    ] {
        let error = client.run_task(request(), options).await.unwrap_err();
        assert_eq!((error.task_uuid().is_some(), error.cleanup()), (true, Cleanup::Kept));
    }
    let dropped = client.run_task(request(), keeping.tools([stuck_tool("work", &started)]));
    assert!(started.run_until_cancelled(dropped).await.is_none());

    client.wait_for_cleanup().await;
    assert_eq!(statuses(&service), ["interrupted"; 3]);
}

#[tokio::test]
async fn a_kept_task_whose_create_was_in_flight_is_named() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::CreateTask, [Fault::Delay(Duration::from_millis(300))]);
    let token = CancellationToken::new();
    let saved = Log::new();
    let log = saved.clone();
    let options = options().keep_task_on_error(true).on_created(move |uuid| {
        log.push(uuid);
        async { Ok(()) }
    });
    let run = spawn_run(&client, options.cancellation_token(token.clone()));
    let uuid = service.wait_for_status(0, TaskStatus::PENDING).await.unwrap().uuid;
    token.cancel();
    let error = run.await.unwrap().unwrap_err();
    assert_eq!((error.task_uuid(), error.cleanup()), (Some(&*uuid), Cleanup::Kept));
    assert_eq!(saved.entries(), [uuid]);
}

#[tokio::test]
async fn a_task_that_vanished_holds_no_slot() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::GetTask, [Fault::None].into_iter().chain(repeat(Fault::Status(404))));
    service.inject(Route::CancelTask, repeat(Fault::Status(404)));
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_eq!((error.status(), error.cleanup()), (Some(404), Cleanup::NotNeeded));
}

#[tokio::test]
async fn a_cancel_that_comes_before_the_task_can_be_found_is_sent_again() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::GetTask, [Fault::Status(400), Fault::Status(404)]);
    service.inject(Route::CancelTask, [Fault::Status(404)]);
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_eq!(
        (error.cleanup(), statuses(&service)),
        (Cleanup::Confirmed, vec!["canceled".into()])
    );
}

#[tokio::test]
async fn a_stale_read_after_a_refused_cancel_is_not_believed() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::CancelTask, [Fault::LostReply]);
    service.inject(Route::GetTask, [Fault::None, Fault::StaleRead]);
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_eq!(error.cleanup(), Cleanup::Confirmed);
}

#[test]
fn a_clean_up_that_the_runtime_cuts_short_is_reported() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (service, client) = runtime.block_on(fake(one_call()));
    service.inject(Route::CancelTask, repeat(Fault::Status(503)));
    let (options, events) = with_events(options().cleanup_timeout(TICK));
    runtime.block_on(client.run_task(request(), options)).unwrap_err();
    drop(runtime);
    assert_mentions(format!("{:?}", events.entries().pop()), &["Cleanup", "Failed", "shut down"]);
}
