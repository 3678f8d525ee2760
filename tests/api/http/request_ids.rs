//! An error has the request id of the reply that caused it.

use aist_client::chat::{ChatOptions, execute};
use aist_client::journal::Journal;
use serde_json::json;
use wiremock::matchers::path;
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::{hello, provider_for};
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
