//! What `OpenAiCompatible` sends, and what it makes of failures.

use aist_client::chat::{ChatOptions, OpenAiCompatible, execute};
use serde_json::{Value, json};
use wiremock::matchers::any;
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::*;
use crate::support::*;

#[tokio::test]
async fn pasted_urls_work_and_the_key_is_optional() {
    for (ending, key, header) in
        [("/v1/ ", "k\n", Some("Bearer k")), ("/v1/chat/completions/", "", None)]
    {
        let (server, _) = model([says("Hi.")]).await;
        let provider =
            OpenAiCompatible::builder(server.uri() + ending, " m ").api_key(key).build().unwrap();
        execute(&provider, &mut hello(), ChatOptions::new()).await.unwrap();
        let seen = server.received_requests().await.unwrap().remove(0);
        assert_eq!(seen.headers.get("authorization").map(|value| value.to_str().unwrap()), header);
        let expected = json!({ "model": "m", "stream": false, "messages": [{ "role": "user", "content": "Hello" }] });
        assert_eq!(seen.body_json::<Value>().unwrap(), expected);
    }
}

#[test]
fn a_wrong_setting_is_named() {
    let valid = || OpenAiCompatible::builder("https://model.example/v1", "m").api_key(TOKEN);
    assert!(!format!("{:?} {:?}", valid(), valid().build()).contains(TOKEN));
    for (builder, cause) in [
        (OpenAiCompatible::builder("localhost:11434", "m"), "no scheme"),
        (OpenAiCompatible::builder("https://model.example", " "), "model"),
        (valid().extra_field("stream", true), "`stream`"),
        (valid().extra_field("tools", json!([])), "`tools`"),
    ] {
        assert_mentions(builder.build().unwrap_err(), &[cause]);
    }
}

#[tokio::test]
async fn extra_fields_pass_through_but_a_call_is_forced_in_the_first_request_only() {
    let named = json!({ "type": "function", "function": { "name": "work" } });
    let allowed = |mode| json!({ "type": "allowed_tools", "allowed_tools": { "mode": mode, "tools": [named] } });
    for (choice, later) in [
        (json!("required"), Value::Null),
        (named.clone(), Value::Null),
        (json!("auto"), json!("auto")),
        (allowed("required"), allowed("auto")),
        (allowed("auto"), allowed("auto")),
    ] {
        let (server, _) = model([asks(&[call("c1", "work", "{}")]), says("Done.")]).await;
        let builder = provider_for(&server)
            .extra_field("temperature", 0)
            .extra_field("tool_choice", choice.clone());
        let options = ChatOptions::new().tools([work_tool().0]);
        execute(&builder.build().unwrap(), &mut hello(), options).await.unwrap();
        let sent = sent(&server).await;
        assert_eq!([&sent[0]["tool_choice"], &sent[1]["tool_choice"]], [&choice, &later]);
        assert_eq!(sent[1]["temperature"], 0);
    }
}

#[tokio::test]
async fn the_servers_message_reaches_the_caller() {
    for (status, body) in [
        (200, json!({ "error": { "message": "no such model", "code": 404 } })),
        (200, json!({ "error": "no such model", "choices": [] })),
        (200, json!({ "detail": "no such model" })),
        (404, json!({ "detail": "no such model" })),
        (400, json!({ "error": { "message": "no such model", "code": 400 } })),
    ] {
        let (server, _) = answering(json_reply(status, &body)).await;
        let provider = provider_for(&server).build().unwrap();
        let mut conversation = hello();
        let error = execute(&provider, &mut conversation, ChatOptions::new()).await.unwrap_err();
        assert_kind!(error, Api { message, .. } if message == "no such model");
        assert_eq!(conversation, hello());
    }
    let (_server, provider) = model([json!({ "choices": [] })]).await;
    let error = execute(&provider, &mut hello(), ChatOptions::new()).await.unwrap_err();
    assert_kind!(error, Decode { path, .. } if path == "choices");
}

#[tokio::test]
async fn a_passing_failure_is_retried_and_reported() {
    let (server, provider) = model([says("Hi.")]).await;
    Mock::given(any())
        .respond_with(ResponseTemplate::new(503))
        .with_priority(1)
        .up_to_n_times(1)
        .mount(&server)
        .await;
    let events = Log::new();
    let log = events.clone();
    let options = ChatOptions::new().on_event(move |event| log.push(format!("{event:?}")));
    execute(&provider, &mut hello(), options).await.unwrap();
    assert_mentions(events.entries().concat(), &["Retry", "503"]);
}

#[tokio::test]
async fn a_whole_endpoint_with_a_query_is_used_as_it_is() {
    let (server, _) = model([says("Hi.")]).await;
    let url = format!("{}/v1/chat/completions?api-version=2024-10-21", server.uri());
    let provider = OpenAiCompatible::builder(url, "m").build().unwrap();
    execute(&provider, &mut hello(), ChatOptions::new()).await.unwrap();
    let seen = server.received_requests().await.unwrap().remove(0);
    assert_eq!(seen.url.query(), Some("api-version=2024-10-21"));
}
