//! Nothing that a server sends, and no option's value, makes the client panic, spin or leak.

use std::time::Duration;

use aist_client::testing::{Fault, Route};
use aist_client::{Cleanup, RetryPolicy};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use wiremock::matchers::path;
use wiremock::{Mock, ResponseTemplate};

use crate::support::socket::{listen, read_head};
use crate::support::*;

#[tokio::test]
async fn an_endless_reply_is_refused_while_it_streams() {
    let port = listen(|mut stream| async move {
        read_head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        loop {
            stream.write_all(&[b' '; 8192]).await?;
        }
    })
    .await;
    let url = format!("http://127.0.0.1:{port}");
    let strict = builder(&url, TOKEN).max_reply_bytes(1000).build().unwrap();
    assert_kind!(strict.get_task("t1").await.unwrap_err(), ReplyTooLarge { limit: 1000, .. });
    assert_kind!(
        client_for(url).get_task("t1").await.unwrap_err(),
        ReplyTooLarge { limit: 0x400_0000, .. }
    );
}

#[tokio::test]
async fn a_reply_that_stalls_times_out() {
    let port = listen(|mut stream| async move {
        read_head(&mut stream).await?;
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{").await?;
        std::future::pending().await
    })
    .await;
    let builder = builder(format!("http://127.0.0.1:{port}"), TOKEN).retry_policy(no_retries());
    let client = builder.request_timeout(Duration::from_millis(200)).build().unwrap();
    assert!(client.get_task("t1").await.unwrap_err().is_transient());
}

#[tokio::test]
async fn a_redirect_is_named_and_not_followed() {
    let elsewhere = mock_server().await;
    let (_server, client) =
        answering(ResponseTemplate::new(307).insert_header("location", elsewhere.uri())).await;
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_kind!(error, Redirect { location, .. } if *location == elsewhere.uri());
    assert!(elsewhere.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_misshapen_reply_names_the_route_the_status_and_the_field() {
    let long = "x".repeat(100_000);
    for (body, field) in [
        (format!("<html>{long}"), "`.`"),
        (String::new(), "`.`"),
        ("[".repeat(100_000), "`.`"),
        (interrupt(&json!([{ "id": 7, "name": long }])).to_string(), "`pending_tool_calls[0].id`"),
        (interrupt(&json!(long)).to_string(), "`pending_tool_calls`"),
    ] {
        let (_server, client) =
            answering_once(ResponseTemplate::new(200).set_body_string(body)).await;
        let error = client.get_task("t1").await.unwrap_err();
        assert_kind!(error, Decode { .. });
        assert!(format!("{error:?}").len() < 2000);
        assert_mentions(error, &["GET /api/tasks/t1", "200", field]);
    }
}

#[tokio::test]
async fn a_misshapen_create_that_has_a_uuid_is_still_cleaned_up() {
    let (server, client) =
        answering_once(json_reply(200, &json!({ "uuid": "t1", "status": 5 }))).await;
    let error = client.run_task(request(), options()).await.unwrap_err();
    assert_kind!(error, Decode { .. });
    assert_eq!(
        (error.cleanup(), bodies(&server, "/t1/cancel").await.len()),
        (Cleanup::Confirmed, 1)
    );
}

#[tokio::test]
async fn the_token_is_in_no_output_even_when_the_server_echoes_it() {
    let echo = json!({ "message": format!("bad token {TOKEN}"), "uuid": [TOKEN] });
    let moved = ResponseTemplate::new(302).insert_header("location", format!("/login?t={TOKEN}"));
    for reply in [json_reply(401, &echo), json_reply(200, &echo), moved] {
        let (server, client) = answering_once(reply).await;
        let error = client.get_task("t1").await.unwrap_err();
        let builder = builder(server.uri(), TOKEN).header("x-key", TOKEN);
        let shown = format!(
            "{client:?} {builder:?} {error:?} {}",
            with_causes(client.get_task("t1").await.unwrap_err())
        );
        assert!(!shown.contains(TOKEN) && shown.contains("[token]"), "{shown}");
    }
}

#[tokio::test]
async fn odd_retry_after_values_do_no_harm() {
    for value in [
        "-1",
        "NaN",
        "inf",
        "1e999",
        "soon",
        "99999999999999999999999",
        "Thu, 01 Jan 1970 00:00:00 GMT",
    ] {
        let (server, _) = answering(json_reply(200, &task("pending"))).await;
        let busy = ResponseTemplate::new(503).insert_header("retry-after", value);
        Mock::given(path("/api/tasks/t1")).respond_with(busy).up_to_n_times(1).mount(&server).await;
        let is_huge = value.parse::<f64>().is_ok_and(|seconds| seconds > 60.0);
        assert_eq!(client_for(server.uri()).get_task("t1").await.is_err(), is_huge, "{value}");
    }
}

#[tokio::test]
async fn the_largest_option_values_work() {
    let max = Duration::MAX;
    let policy =
        RetryPolicy::new().budget(max).create_budget(max).delays(max, max).max_retry_after(max);
    let (service, client) = fake_with(one_call(), |builder| {
        let builder = builder
            .connect_timeout(max)
            .request_timeout(max)
            .stall_timeout(max)
            .retry_policy(policy);
        builder.max_reply_bytes(usize::MAX).max_active_tasks(usize::MAX)
    })
    .await;
    let options = options()
        .timeout(max)
        .cleanup_timeout(max)
        .max_rounds(u32::MAX)
        .stale_read_grace(u32::MAX, max);
    client.run_task(request(), options.clone().tools([work_tool().0])).await.unwrap();

    service.inject(Route::GetTask, [Fault::Status(503), Fault::RetryAfter(u64::MAX)]);
    for _ in 0..2 {
        let run = client.run_task(request(), options.clone().timeout(Duration::from_millis(300)));
        assert_kind!(run.await.unwrap_err(), Timeout { .. });
    }
}

#[tokio::test]
async fn zero_option_values_make_no_busy_loop() {
    let policy = RetryPolicy::new().delays(Duration::ZERO, Duration::ZERO);
    for fault in [Fault::None, Fault::RetryAfter(0)] {
        let (service, client) =
            fake_with(endless(), |builder| builder.retry_policy(policy.clone())).await;
        service.inject(Route::GetTask, std::iter::repeat(fault));
        let options = options().poll_interval(Duration::ZERO).timeout(Duration::from_millis(300));
        client.run_task(request(), options).await.unwrap_err();
        assert!(service.request_count(Route::GetTask) <= 60);
    }
}
