//! Input past a limit is refused by name, and input within the limits is read, both in 512 MiB of memory.

use aist_client::chat::{ChatOptions, execute};
use aist_client::{Cleanup, Result, Task, Tool, ToolOutput};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use wiremock::matchers::{method, path};
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::{hello, provider_for};
use crate::support::child::{assert_passes, is_child, this_test_in_512_mib};
use crate::support::gzip::{encoded, gzip};
use crate::support::*;

/// Declares tests that run in a child process with capped memory.
macro_rules! in_512_mib {
    ($($name:ident),* $(,)?) => {
        mod capped {$(
            #[tokio::test]
            async fn $name() {
                if super::is_child() {
                    super::$name().await;
                } else {
                    super::assert_passes(super::this_test_in_512_mib(stringify!($name))).await;
                }
            }
        )*}
    };
}

in_512_mib!(
    millions_of_strings_are_refused_and_the_task_is_canceled,
    a_call_that_is_just_within_the_limits_is_answered,
    large_calls_in_doubt_do_not_add_up,
    a_stream_that_keeps_adding_values_is_refused,
    a_stream_that_never_ends_its_line_is_refused,
    a_long_stream_of_text_is_read,
    a_download_that_expands_without_end_is_refused,
);

/// `start`, then `piece` so many `thousands` of times, then `end`. It is never in memory as a whole.
fn expanding(start: &str, piece: &str, thousands: usize, end: &str) -> Vec<u8> {
    [gzip(start), gzip(piece.repeat(1000)).repeat(thousands), gzip(end)].concat()
}

/// Runs a task whose first poll has a call with a list of so many `thousands` of `item`.
async fn run_with_list(item: &str, thousands: usize) -> Result<Task> {
    let start = r#"{"uuid":"t1","status":"interrupted","pending_tool_calls":[{"id":"a","name":"work","arguments":{"list":["#;
    let body = expanding(start, &format!("{item},"), thousands, "0]}}]}");
    let (server, client) = answering(json_reply(200, &task("completed"))).await;
    let reply = encoded(body, "gzip", "application/json");
    Mock::given(method("GET")).respond_with(reply).up_to_n_times(1).mount(&server).await;
    let tool = Tool::new("work", "", None, |_: Value| async {});
    client.run_task(request(), options().tools([tool])).await
}

async fn millions_of_strings_are_refused_and_the_task_is_canceled() {
    let error = run_with_list(r#""a""#, 7900).await.map(drop).unwrap_err();
    assert_eq!(error.cleanup(), Cleanup::Confirmed);
    assert_mentions(error, &["million strings"]);
}

async fn a_call_that_is_just_within_the_limits_is_answered() {
    let quoted = |length| format!("\"{}\"", "a".repeat(length));
    for (item, thousands) in
        [(quoted(30), 1990), (quoted(60_000), 1), ("0".into(), 3990), (r#"{"a":0}"#.into(), 180)]
    {
        run_with_list(&item, thousands).await.unwrap();
    }
}

/// Parsed, each call takes about 90 MB, so the run cannot keep all seven in that form.
async fn large_calls_in_doubt_do_not_add_up() {
    let (server, client) = answering(json_reply(200, &task("completed"))).await;
    for round in 0..7 {
        let start = format!(
            r#"{{"uuid":"t1","status":"interrupted","pending_tool_calls":[{{"id":"a","name":"work","arguments":{{"list":[{round},"#
        );
        let reply =
            encoded(expanding(&start, r#"{"a":0},"#, 120, "0]}}]}"), "gzip", "application/json");
        Mock::given(method("GET")).respond_with(reply).up_to_n_times(1).mount(&server).await;
    }
    let tool =
        Tool::new("work", "", None, |_: IgnoredAny| async { ToolOutput::in_doubt("no answer") });
    let task = client.run_task(request(), options().tools([tool])).await.unwrap();
    assert_eq!(task.report().calls_in_doubt().count(), 7);
}

async fn streamed(body: Vec<u8>) -> Result<usize> {
    let (server, _) = answering(encoded(body, "gzip", "text/event-stream")).await;
    let provider = provider_for(&server).build()?;
    let completion = execute(&provider, &mut hello(), ChatOptions::new().on_text(|_| ())).await?;
    Ok(completion.message.text().len())
}

fn event(delta: &Value) -> String {
    format!("data: {}\n\n", json!({ "choices": [{ "delta": delta }] }))
}

async fn a_stream_that_keeps_adding_values_is_refused() {
    let objects = vec![json!({ "a": 0 }); 100];
    for delta in
        [json!({ "notes": objects }), json!({ "tool_calls": [{ "id": "a", "notes": objects }] })]
    {
        let error = streamed(expanding("", &event(&delta), 60, "data: [DONE]\n\n")).await;
        assert_mentions(error.unwrap_err(), &["million strings"]);
    }
}

async fn a_stream_that_never_ends_its_line_is_refused() {
    let error = streamed(expanding("data: ", &"a".repeat(1000), 1000, "")).await.unwrap_err();
    assert_mentions(error, &["`max_reply_bytes`"]);
}

async fn a_long_stream_of_text_is_read() {
    let piece = event(&json!({ "content": "a".repeat(50) }));
    assert_eq!(streamed(expanding("", &piece, 80, "data: [DONE]\n\n")).await.unwrap(), 4_000_000);
}

async fn a_download_that_expands_without_end_is_refused() {
    let body = gzip(vec![0; 1 << 20]).repeat(2100);
    let (server, client) = answering(encoded(body, "gzip", "text/plain")).await;
    let base = ResponseTemplate::new(200).set_body_json(json!({ "url": server.uri() }));
    Mock::given(path("/api/storage/base")).respond_with(base).mount(&server).await;
    let download = client.download_file(&stored_at("a"));
    let error = download.to_writer(tokio::io::sink()).await.unwrap_err();
    assert_kind!(error, ReplyTooLarge { limit: 0x8000_0000, .. });
    assert_mentions(error, &["2 GiB"]);
}
