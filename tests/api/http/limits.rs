//! Input past a limit is refused by name, and input within the limits is read, both in 512 MiB of memory.

use aist_client::chat::{ChatOptions, execute};
use aist_client::{Cleanup, Result, Task, Tool, ToolContext, ToolOutput};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use wiremock::matchers::{method, path};
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::{hello, provider_for, results};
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
    a_streamed_call_with_millions_of_objects_is_refused,
    the_calls_of_one_chat_reply_do_not_add_up,
    strings_that_are_mended_into_lists_share_one_limit,
    a_schema_that_doubles_at_each_step_still_refuses_a_call,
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

/// What the model reads after it has streamed so many `calls`, each with a list of so many `thousands` of objects.
async fn results_of_streamed_calls(calls: usize, thousands: usize) -> Vec<String> {
    let mut body = Vec::new();
    for id in 0..calls {
        let piece = |mut function: Value| {
            function = json!([{ "id": id.to_string(), "function": function }]);
            gzip(event(&json!({ "tool_calls": function })))
        };
        body.extend(piece(json!({ "name": "work", "arguments": r#"{"list":["# })));
        body.extend(piece(json!({ "arguments": r#"{"a":0},"#.repeat(1000) })).repeat(thousands));
        body.extend(piece(json!({ "arguments": "0]}" })));
    }
    body.extend(gzip("data: [DONE]\n\n"));
    let (server, _) = answering(encoded(body, "gzip", "text/event-stream")).await;
    let tool = Tool::new("work", "", None, |_: IgnoredAny| async {});
    let options = ChatOptions::new().tools([tool]).on_text(|_| ()).max_iterations(1);
    let mut conversation = hello();
    let outcome =
        execute(&provider_for(&server).build().unwrap(), &mut conversation, options).await;
    assert_kind!(outcome.map(drop).unwrap_err(), MaxIterations { .. });
    results(&conversation)
}

async fn a_streamed_call_with_millions_of_objects_is_refused() {
    assert_mentions(&results_of_streamed_calls(1, 3000).await[0], &["200,000 objects"]);
}

/// Parsed, each call takes about 75 MB.
async fn the_calls_of_one_chat_reply_do_not_add_up() {
    assert_eq!(results_of_streamed_calls(8, 100).await, ["ok"; 8]);
}

async fn strings_that_are_mended_into_lists_share_one_limit() {
    let lists = json!({ "additionalProperties": { "type": "array" } });
    let tool = Tool::new("work", "", lists, |_: IgnoredAny| async {});
    let list = format!("[{}0]", r#"{"a":0},"#.repeat(150_000));
    for (count, answer) in [(1, "ok"), (10, "200,000 objects")] {
        let arguments = (0..count).map(|name| (name.to_string(), list.as_str())).collect();
        let output = tool.call(arguments, ToolContext::new()).await.unwrap();
        assert_mentions(output.text(), &[answer]);
    }
}

async fn a_schema_that_doubles_at_each_step_still_refuses_a_call() {
    let step = |number: u32| json!({ "$ref": format!("#/$defs/{number}") });
    let union = |number: u32| json!({ "anyOf": [step(number + 1), step(number + 1)] });
    let mut steps: Map<_, _> = (0..19).map(|number| (number.to_string(), union(number))).collect();
    steps.insert("19".into(), json!({ "type": "integer" }));
    let tool = echo_tool(json!({ "properties": { "q": step(0) }, "$defs": steps }));
    let output = tool.call(json!({ "q": "x" }), ToolContext::new()).await.unwrap();
    assert_mentions(output.text(), &["invalid arguments", "too complex"]);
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
