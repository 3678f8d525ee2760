//! An error has the request id of the reply that caused it.

use std::future::pending;
use std::time::Duration;

use aist_client::chat::{ChatOptions, OpenAiCompatible, execute};
use aist_client::journal::Journal;
use futures_util::future::join_all;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use wiremock::matchers::path;
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::{hello, provider_for};
use crate::support::socket::{listen, read_head};
use crate::support::*;

#[tokio::test]
async fn the_service_and_a_chat_provider_name_it_in_either_header() {
    let failing_stream = "data: {\"error\":\"no\"}\n\n";
    for header in ["x-request-id", "request-id"] {
        for reply in [
            json_reply(500, &json!({ "message": "no" })),
            ResponseTemplate::new(200).set_body_raw(failing_stream, "text/event-stream"),
            ResponseTemplate::new(302).insert_header("location", "/login"),
        ] {
            let (server, client) = answering_once(reply.insert_header(header, "req-17")).await;
            let provider = provider_for(&server).retry_policy(no_retries()).build().unwrap();
            let streaming = ChatOptions::new().on_text(|_| ());
            for error in [
                client.run_task(request(), options()).await.unwrap_err(),
                execute(&provider, &mut hello(), ChatOptions::new()).await.unwrap_err(),
                execute(&provider, &mut hello(), streaming).await.unwrap_err(),
            ] {
                assert_eq!(error.request_id(), Some("req-17"));
                assert_mentions(error, &["req-17"]);
            }
        }
    }
}

#[tokio::test]
async fn a_reply_whose_body_never_comes_has_its_id() {
    let ask = async |content_type: &'static str, options: ChatOptions| {
        let port = listen(move |mut stream| async move {
            read_head(&mut stream).await?;
            let head = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\nx-request-id: req-17\r\n\r\n"
            );
            stream.write_all(head.as_bytes()).await?;
            pending().await
        });
        let provider = OpenAiCompatible::builder(format!("http://127.0.0.1:{}", port.await), "m")
            .request_timeout(Duration::from_secs(3));
        execute(&provider.build().unwrap(), &mut hello(), options).await.unwrap_err()
    };
    let streaming = ChatOptions::new().on_text(|_| ());
    let errors = join_all([
        ask("application/json", ChatOptions::new()),
        ask("text/event-stream", streaming.clone()),
        ask("application/json", streaming),
    ]);
    for error in errors.await {
        assert_eq!(error.request_id(), Some("req-17"), "{error:?}");
    }
}

#[tokio::test]
async fn a_blank_id_is_none() {
    let (_server, client) =
        answering_once(ResponseTemplate::new(400).insert_header("x-request-id", "")).await;
    assert_eq!(client.get_task("t1").await.unwrap_err().request_id(), None);
}

#[tokio::test]
async fn a_spent_key_keeps_the_id() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path().join("runs.db")).await.unwrap();
    let (server, _) = answering(json_reply(200, &task("pending"))).await;
    let refusal = ResponseTemplate::new(400).insert_header("x-request-id", "req-17");
    Mock::given(path("/api/tasks/t1")).respond_with(refusal).mount(&server).await;
    let client = builder(server.uri(), TOKEN).journal(journal).build().unwrap();
    for _ in 0..2 {
        let error = client.run_task(request(), options().key("k")).await.unwrap_err();
        assert_eq!((error.request_id(), error.is_key_spent()), (Some("req-17"), true));
    }
}
