//! One odd reply costs no healthy task, and no answer that was paid for.

use aist_client::chat::{ChatOptions, execute};
use aist_client::journal::Journal;
use aist_client::testing::{FakeService, Fault, Route, Script};
use aist_client::{Cleanup, RetryPolicy};
use serde_json::json;
use wiremock::matchers::any;
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::{hello, provider_for, says};
use crate::support::garbling::{UNREADABLE, garbling};
use crate::support::*;

fn raw(body: impl Into<Vec<u8>>) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_raw(body, "application/json")
}

#[tokio::test]
async fn a_read_that_is_unreadable_is_made_again() {
    let service = FakeService::start(one_call().reply_file("a.txt", "abc")).await;
    let reads = [Route::GetTask, Route::ListTasks, Route::GetStorageBase];
    let url = garbling(&service, reads.map(|route| (route, UNREADABLE.map(Some).into()))).await;
    let client = builder(url, service.token()).build().unwrap();
    let task = client.run_task(request(), options().tools([work_tool().0])).await.unwrap();
    assert_eq!(client.list_tasks(9).await.unwrap().len(), 1);
    assert_eq!(client.download_file(&task.files()[0]).to_writer(Vec::new()).await.unwrap(), 3);
}

#[tokio::test]
async fn a_create_with_an_unreadable_reply_is_not_sent_again() {
    for body in UNREADABLE {
        let service = FakeService::start(Script::new()).await;
        let url = garbling(&service, [(Route::CreateTask, vec![Some(body)])]).await;
        let client = builder(url, service.token()).build().unwrap();
        let error = client.run_task(request(), options()).await.unwrap_err();
        assert_kind!(error, Decode { .. });
        assert!(error.may_have_created_task() && !error.is_transient(), "{error}");
        assert_eq!(service.request_count(Route::CreateTask), 1);
    }
}

#[tokio::test]
async fn a_web_page_that_lasts_ends_in_decode_and_a_keyed_run_keeps_its_task() {
    let service = FakeService::start(one_call()).await;
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path().join("runs.db")).await.unwrap();
    let url = garbling(&service, [(Route::GetTask, vec![Some(UNREADABLE[1]); 10_000])]).await;
    let brief = RetryPolicy::new().delays(TICK, TICK).budget(10 * TICK);
    let client =
        builder(url, service.token()).retry_policy(brief).journal(journal).build().unwrap();
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert_kind!(error, Decode { .. });
    assert_eq!((error.cleanup(), error.is_key_spent()), (Cleanup::Kept, false));
    assert_mentions(with_causes(error), &["Back soon", "expected value"]);
}

#[tokio::test]
async fn a_key_gives_the_task_that_the_clean_up_of_a_failed_read_finds_completed() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path().join("runs.db")).await.unwrap();
    let (service, client) =
        fake_with(Script::new().reply("Paid for."), |builder| builder.journal(journal)).await;
    service.inject(Route::GetTask, [Fault::Status(400)]);
    let error = client.run_task(request(), options().key("k")).await.unwrap_err();
    assert_eq!((error.status(), error.is_key_spent()), (Some(400), false));
    assert_eq!(client.run_task(request(), options().key("k")).await.unwrap().text(), "Paid for.");
}

#[tokio::test]
async fn an_escaped_half_of_a_character_becomes_a_replacement_in_every_field() {
    let task = |text: &[u8]| {
        let start =
            br#"{"uuid":"t1","status":"completed","turn":{"output":[{"type":"text","text":"Done "#;
        raw([start, text, br#""}]}}"#].concat())
    };
    for half in [br"\ud83d", br"\ude00"] {
        let (_server, client) = answering(task(half)).await;
        assert_eq!(client.get_task("t1").await.unwrap().text(), "Done \u{FFFD}");
    }

    let calls = r#"[{"id":"a","name":"work","arguments":{"t":"\ud83d"}},{"id":"b","name":"work","arguments":"{\"t\":\"\\ud83d\"}"}]"#;
    let (_server, client) = answering(raw(format!(
        r#"{{"uuid":"t1","status":"interrupted","pending_tool_calls":{calls}}}"#
    )))
    .await;
    for call in client.get_task("t1").await.unwrap().pending_tool_calls {
        let output =
            echo_tool(json!({})).call(call.arguments, aist_client::ToolContext::new()).await;
        assert_eq!(echoed(&output.unwrap()), Ok(json!({ "t": "\u{FFFD}" })));
    }

    let refusal = ResponseTemplate::new(400).set_body_string(r#"{"message":"no \ud83d"}"#);
    let error = answering(refusal).await.1.get_task("t1").await.unwrap_err();
    assert_kind!(error, Api { message, .. } if message == "no \u{FFFD}");
}

#[tokio::test]
async fn a_chat_reply_survives_an_emoji_in_two_events_and_one_empty_body() {
    let event = |half: &str| {
        format!("data: {{\"choices\":[{{\"delta\":{{\"content\":\"{half}\"}}}}]}}\n\n")
    };
    let events = [event(r"Done \ud83d"), event(r"\ude00"), "data: [DONE]\n\n".into()].concat();
    let (server, _) =
        answering(ResponseTemplate::new(200).set_body_raw(events, "text/event-stream")).await;
    let provider = provider_for(&server).build().unwrap();
    let streaming = ChatOptions::new().on_text(|_| ());
    let reply = execute(&provider, &mut hello(), streaming).await.unwrap();
    assert!(reply.message.text().starts_with("Done "));

    let server = mock_server().await;
    let replies = in_turn([raw(""), json_reply(200, &says("Hi."))].into_iter());
    Mock::given(any()).respond_with(replies).mount(&server).await;
    let reply =
        execute(&provider_for(&server).build().unwrap(), &mut hello(), ChatOptions::new()).await;
    assert_eq!(reply.unwrap().message.text(), "Hi.");
}

#[tokio::test]
async fn a_field_that_is_missing_is_named() {
    let lacks_a_name =
        json!({ "uuid": "t1", "status": "interrupted", "pending_tool_calls": [{ "id": "a" }] });
    for (body, field) in
        [(json!({ "status": "pending" }), "uuid"), (lacks_a_name, "pending_tool_calls[0].name")]
    {
        let (server, _) = answering(json_reply(200, &body)).await;
        let client = builder(server.uri(), TOKEN).retry_policy(no_retries()).build().unwrap();
        assert_mentions(client.get_task("t1").await.unwrap_err(), &[&format!("at `{field}`")]);
    }
}
