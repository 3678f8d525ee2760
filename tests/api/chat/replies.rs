//! A minor field never fails a reply, and an error shows the innermost cause that the server gave.

use std::time::Duration;

use aist_client::Result;
use aist_client::chat::{ChatOptions, Completion, OpenAiCompatibleBuilder, execute};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::chat::*;
use crate::support::*;

/// The outcome on a server that returns `first` and then an answer, and the number of requests.
async fn after(
    first: ResponseTemplate,
    configure: impl FnOnce(OpenAiCompatibleBuilder) -> OpenAiCompatibleBuilder,
) -> (Result<Completion>, usize) {
    let (server, _) = model([says("Done.")]).await;
    let once = wiremock::Mock::given(wiremock::matchers::any()).respond_with(first);
    once.with_priority(1).up_to_n_times(1).mount(&server).await;
    let provider = configure(provider_for(&server)).build().unwrap();
    let outcome = execute(&provider, &mut hello(), ChatOptions::new()).await;
    (outcome, sent(&server).await.len())
}

#[tokio::test]
async fn an_error_shows_its_innermost_cause_even_beside_half_an_answer() {
    let half = json!({ "content": "It is" });
    let cause = json!({ "message": "max tokens exceeded" });
    let raw = json!({ "error": cause }).to_string();
    for (status, body) in [
        (
            200,
            json!({ "choices": [{ "message": half, "finish_reason": "error", "error": cause }] }),
        ),
        (
            200,
            json!({ "choices": [{ "message": half, "finish_reason": "error" }], "error": cause }),
        ),
        (400, json!([{ "error": cause }])),
        (400, json!({ "error": { "message": "Provider error", "metadata": { "raw": raw } } })),
        (400, json!({ "error": { "message": raw } })),
    ] {
        let (outcome, _) = after(json_reply(status, &body), |builder| builder.api_key("x")).await;
        assert_kind!(outcome.unwrap_err(), Api { message, .. } if message == "max tokens exceeded");
    }
}

#[tokio::test]
async fn a_minor_field_of_the_wrong_type_is_passed_over() {
    let choice = json!({ "message": { "content": "Hi." }, "finish_reason": 1, "error": null });
    let usage = json!({ "prompt_tokens": "7", "completion_tokens": 2.0, "total_tokens": -1 });
    let body = json!({ "choices": [choice, null], "usage": usage });
    let reply = after(json_reply(200, &body), |builder| builder).await.0.unwrap();
    assert_eq!((reply.message.text(), reply.usage.unwrap().total_tokens), ("Hi.".into(), 9));
}

#[tokio::test]
async fn a_call_in_a_later_choice_runs_unless_alternatives_were_asked_for() {
    let choices = [says("Let me look."), asks(&[call("c1", "work", "{}")])];
    let split = json!({ "choices": choices.map(|reply| reply["choices"][0].clone()) });
    for (alternatives, expected_runs) in [(1, 1), (2, 0)] {
        let (server, _) = model([split.clone(), says("Done.")]).await;
        let provider = provider_for(&server).extra_field("n", alternatives).build().unwrap();
        let (tool, runs) = work_tool();
        execute(&provider, &mut hello(), ChatOptions::new().tools([tool])).await.unwrap();
        assert_eq!(runs.entries().len(), expected_runs);
    }
}

#[tokio::test]
async fn a_failure_is_retried_only_if_it_can_pass() {
    let failure = |status, error: Value| json_reply(status, &json!({ "error": error }));
    let told = |status, hint| ResponseTemplate::new(status).insert_header("x-should-retry", hint);
    for (first, requests) in [
        (failure(429, json!({ "message": "Pay.", "code": "insufficient_quota" })), 1),
        (failure(500, json!("the request exceeds the available context size")), 1),
        (failure(500, json!("Context size has been exceeded.")), 1),
        (failure(500, json!("context deadline exceeded")), 2),
        (told(503, "false"), 1),
        (told(409, "true"), 2),
        (ResponseTemplate::new(429).insert_header("retry-after-ms", "90000"), 1),
    ] {
        let (outcome, count) = after(first, |builder| builder).await;
        assert_eq!(count, requests, "{outcome:?}");
        assert!(!outcome.is_err_and(|error| error.status() == Some(500) && error.is_transient()));
    }
}

#[tokio::test]
async fn a_request_that_timed_out_is_not_billed_again() {
    let slow = json_reply(200, &says("Late.")).set_delay(HOUR);
    let (outcome, count) =
        after(slow, |builder| builder.request_timeout(Duration::from_secs(1))).await;
    assert_kind!(outcome.unwrap_err(), Transport { .. });
    assert_eq!(count, 1);
}

#[tokio::test]
async fn a_refusal_can_be_seen_and_a_message_is_read_like_an_answer() {
    let refused = reply(&json!({ "content": null, "refusal": "I cannot." }), "stop");
    let message = after(json_reply(200, &refused), |builder| builder).await.0.unwrap().message;
    assert_eq!(message.refusal(), Some("I cannot."));
    let message = aist_client::chat::Message::assistant("<think>[1]</think>So: [2, 3]");
    assert_eq!((message.json::<Vec<u8>>().unwrap(), message.refusal()), (vec![2, 3], None));
}
