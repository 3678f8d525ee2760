//! What is repeated, and what never is.

use std::iter::repeat;
use std::time::{Duration, Instant, SystemTime};

use aist_client::testing::{Fault, Route, Script};
use aist_client::{CancellationToken, Cleanup, Event};
use tokio::io::AsyncWriteExt;
use wiremock::ResponseTemplate;

use crate::support::socket::{closed_port, read_head};
use crate::support::*;

const PASSING: [Fault; 6] = [
    Fault::LostRequest,
    Fault::LostReply,
    Fault::Status(408),
    Fault::Status(429),
    Fault::Status(500),
    Fault::Status(502),
];

#[tokio::test]
async fn polls_and_cancels_ride_out_passing_failures() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::GetTask, PASSING);
    service.inject(Route::CancelTask, PASSING);
    let (options, events) = with_events(options());
    let error = client.run_task(request(), options).await.unwrap_err();
    assert_kind!(error, MissingToolHandler { .. });
    assert_eq!(error.cleanup(), Cleanup::Confirmed);
    let retries = events.entries().into_iter().filter(|event| matches!(event, Event::Retry { .. }));
    assert_eq!(retries.count(), 2 * PASSING.len());
}

#[tokio::test]
async fn polls_that_keep_failing_end_the_run_with_the_last_failure() {
    let policy = quick_retries().budget(Duration::from_millis(100));
    let (service, client) = fake_with(endless(), |builder| builder.retry_policy(policy)).await;
    service.inject(Route::GetTask, repeat(Fault::Status(502)));
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_eq!((error.status(), error.is_transient()), (Some(502), true));
    assert_eq!(statuses(&service), ["canceled"]);
    assert!(service.request_count(Route::GetTask) > 1);
}

#[tokio::test]
async fn a_refusal_fails_at_once() {
    for status in [400, 401, 403, 422] {
        let (service, client) = fake(endless()).await;
        service.inject(Route::GetTask, [Fault::Status(status)]);
        let error = client.run_task(request(), options()).await.unwrap_err();
        assert_eq!((error.status(), error.is_transient()), (Some(status), false));
        assert_eq!(service.request_count(Route::GetTask), 1);
    }
}

#[tokio::test]
async fn a_create_that_may_have_arrived_is_never_repeated() {
    for fault in PASSING.into_iter().filter(|fault| *fault != Fault::Status(429)) {
        let (service, client) = fake(endless()).await;
        service.inject(Route::CreateTask, [fault; 2]);
        assert!(client.create_task(&request()).await.unwrap_err().may_have_created_task());
        let error = client.run_task(request(), options()).await.unwrap_err();
        assert_eq!((error.may_have_created_task(), error.cleanup()), (true, Cleanup::Failed));
        assert_mentions(error, &["may have been created"]);
        assert_eq!(service.request_count(Route::CreateTask), 2);
    }
}

#[tokio::test]
async fn a_refused_create_made_no_task() {
    let policy = quick_retries().create_budget(Duration::from_millis(50));
    for (status, is_repeated) in [(422, false), (429, true)] {
        let (service, client) =
            fake_with(endless(), |builder| builder.retry_policy(policy.clone())).await;
        service.inject(Route::CreateTask, repeat(Fault::Status(status)));
        let error = client.run_task(request(), options()).await.unwrap_err();
        assert_eq!((error.may_have_created_task(), error.cleanup()), (false, Cleanup::NotNeeded));
        assert_eq!(service.request_count(Route::CreateTask) > 1, is_repeated);
    }
}

#[tokio::test]
async fn a_create_is_repeated_until_there_is_a_connection() {
    let (socket, url) = closed_port();
    let client = client_for(url);
    let refused = CancellationToken::new();
    let signal = refused.clone();
    let options = options().on_event(move |_| signal.cancel());
    tokio::spawn(async move {
        refused.cancelled().await;
        let (mut stream, _) = socket.listen(8)?.accept().await?;
        read_head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 402 Payment Required\r\ncontent-length: 0\r\n\r\n").await?;
        std::future::pending::<std::io::Result<()>>().await
    });
    assert_eq!(client.run_task(request(), options).await.unwrap_err().status(), Some(402));
}

#[tokio::test]
async fn retry_after_is_honoured_on_every_route_of_a_run() {
    let (service, client) = fake(one_call()).await;
    for route in [Route::CreateTask, Route::GetTask, Route::SubmitToolResults] {
        service.inject(route, [Fault::RetryAfter(1)]);
    }
    let started = Instant::now();
    client.run_task(request(), options().tools([work_tool().0])).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(3));
}

#[tokio::test]
async fn retry_after_can_be_a_date() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(59));
    let (_server, client) =
        answering(ResponseTemplate::new(429).insert_header("retry-after", date)).await;
    let token = CancellationToken::new();
    let waits = Log::new();
    let fire = token.clone();
    let log = waits.clone();
    let options = options().cancellation_token(token).on_event(move |event| {
        if let Event::Retry { delay, .. } = event {
            log.push(delay.as_secs());
            fire.cancel();
        }
    });
    client.run_task(request(), options).await.unwrap_err();
    assert!(matches!(waits.entries()[..], [20..=59]), "{:?}", waits.entries());
}

#[tokio::test]
async fn a_retry_after_of_days_fails_at_once_and_names_the_wait() {
    for route in [Route::CreateTask, Route::GetTask, Route::SubmitToolResults] {
        let (service, client) = fake(Script::new().call("work", serde_json::json!({}))).await;
        service.inject(route, [Fault::RetryAfter(259_200)]);
        let error = client.run_task(request(), options().tools([work_tool().0])).await.unwrap_err();
        assert_mentions(error, &["429", "259200 s"]);
        assert_eq!(service.request_count(route), 1);
    }
}

#[tokio::test]
async fn a_new_task_that_is_not_found_gets_the_grace() {
    let (service, client) = fake(Script::new()).await;
    service.inject(Route::GetTask, [Fault::Status(404); 3]);
    client.run_task(request(), options()).await.unwrap();
    service.inject(Route::GetTask, repeat(Fault::Status(404)));
    assert_eq!(client.run_task(request(), options()).await.unwrap_err().status(), Some(404));
}

#[tokio::test]
async fn a_timeout_names_the_failure_that_it_was_waiting_out() {
    let check = async |route| {
        let (service, client) = fake(one_call()).await;
        service.inject(route, [Fault::RetryAfter(30)]);
        let options = options().tools([work_tool().0]).timeout(Duration::from_secs(2));
        let error = client.run_task(request(), options).await.unwrap_err();
        assert_kind!(error, Timeout { .. });
        assert_mentions(error, &["429", "30 s"]);
    };
    tokio::join!(check(Route::CreateTask), check(Route::GetTask), check(Route::SubmitToolResults));
}

#[tokio::test]
async fn cancelling_all_interrupted_tasks_repeats_only_if_it_was_not_accepted() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::CancelInterruptedTasks, [Fault::Status(429), Fault::LostReply]);
    assert_kind!(client.cancel_interrupted_tasks("x").await.unwrap_err(), Transport { .. });
    assert_eq!(service.request_count(Route::CancelInterruptedTasks), 2);
}

#[tokio::test]
async fn a_retry_after_date_is_counted_from_the_servers_clock() {
    for lead in [120, 7200] {
        let date =
            |after| httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + Duration::from_secs(after));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + lead;
        let busy = ResponseTemplate::new(503).insert_header("date", date(now));
        let (_server, client) =
            answering_once(busy.insert_header("retry-after", date(now + 2))).await;
        assert_mentions(client.get_task("t1").await.unwrap_err(), &["asks to wait 2 s"]);
    }
}
