//! With `on_text` a reply is shown as it arrives, and the conversation ends up the same.

use std::sync::Arc;
use std::time::Duration;

use aist_client::Result;
use aist_client::chat::{
    ChatOptions, Completion, Conversation, OpenAiCompatible, OpenAiCompatibleBuilder, execute,
};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::chat::*;
use crate::support::socket::{listen, read_head};
use crate::support::*;

const DONE: &str = "data: [DONE]\n\n";

fn deltas(deltas: &[Value]) -> String {
    let event = |delta| {
        format!(
            "data: {}\r\n\r\n: keep-alive\n\n",
            json!({ "choices": [{ "index": 0, "delta": delta }] })
        )
    };
    deltas.iter().map(event).collect::<Vec<_>>().concat()
}

fn text(piece: &str) -> String {
    deltas(&[json!({ "role": "assistant", "content": piece })])
}

struct Played {
    outcome: Result<Completion>,
    conversation: Conversation,
    shown: Vec<String>,
    runs: Vec<Value>,
    requests: Vec<Value>,
}

/// Streams `first` three bytes at a time, and `Done.` for any later request. At a `~` it pauses.
async fn play(
    first: String,
    configure: impl FnOnce(OpenAiCompatibleBuilder) -> OpenAiCompatibleBuilder,
) -> Played {
    let requests = Log::new();
    let first = Arc::new(first);
    let log = requests.clone();
    let port = listen(move |mut stream| {
        let log = log.clone();
let first = Arc::clone(&first);
        async move {
            let head = read_head(&mut stream).await?;
            let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()];
            stream.read_exact(&mut body).await?;
            log.push(serde_json::from_slice::<Value>(&body)?);
            let events = if log.entries().len() == 1 { first.to_string() } else { text("Done.") + DONE };
            stream.set_nodelay(true)?;
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n").await?;
            for (index, part) in events.split('~').enumerate() {
                tokio::time::sleep(if index == 0 { Duration::ZERO } else { 25 * TICK }).await;
                for bytes in part.as_bytes().chunks(3) {
                    stream.write_all(bytes).await?;
                    tokio::task::yield_now().await;
                }
            }
            Ok(())
        }
    })
    .await;
    let provider = configure(
        OpenAiCompatible::builder(format!("http://127.0.0.1:{port}"), "m")
            .retry_policy(quick_retries()),
    );
    let (tool, runs) = work_tool();
    let shown = Log::new();
    let mut conversation = hello();
    let log = shown.clone();
    let options = ChatOptions::new().tools([tool]).on_text(move |piece| log.push(piece.to_owned()));
    let outcome = execute(&provider.build().unwrap(), &mut conversation, options).await;
    Played {
        outcome,
        conversation,
        shown: shown.entries(),
        runs: runs.entries(),
        requests: requests.entries(),
    }
}

#[tokio::test]
async fn text_comes_in_pieces_and_usage_in_a_last_chunk() {
    let end = r#"data: {"choices":[{"delta":{},"finish_reason":"stop"}]}

data: {"choices":[],"usage":{"prompt_tokens":3,"completion_tokens":4}}

"#;
    let played = play(text("") + &text("Прив") + &text("ет 😀") + end, |builder| builder).await;
    let reply = played.outcome.unwrap();
    assert_eq!(played.shown, ["Прив", "ет 😀"]);
    assert_eq!(
        (reply.message.text(), reply.finish_reason, reply.usage.unwrap().total_tokens),
        ("Привет 😀".into(), Some("stop".into()), 7)
    );
    assert_eq!(
        (&played.requests[0]["stream"], &played.requests[0]["stream_options"]),
        (&json!(true), &json!({ "include_usage": true }))
    );
}

#[tokio::test]
async fn calls_in_any_pieces_give_the_conversation_of_a_whole_reply() {
    let piece = |index: Option<u8>, id: Option<&str>, name: Option<&str>, arguments: &str| json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] });
    let a = Some("a");
    let b = Some("b");
    let work = Some("work");
    let (_server, provider) =
        model([asks(&[call("a", "work", r#"{"n":1}"#), call("b", "work", "{}")]), says("Done.")])
            .await;
    let mut whole = hello();
    execute(&provider, &mut whole, ChatOptions::new().tools([work_tool().0])).await.unwrap();
    for pieces in [
        [
            piece(Some(0), a, work, "{\"n\""),
            piece(Some(1), b, work, "{"),
            piece(Some(0), None, None, ":1}"),
            piece(Some(1), Some(""), Some(""), "}"),
        ],
        [
            piece(None, a, work, "{\"n\""),
            piece(None, None, None, ":1}"),
            piece(None, b, work, ""),
            piece(None, None, None, "{}"),
        ],
        [
            piece(None, a, work, "{\"n\""),
            piece(None, b, work, "{"),
            piece(None, a, work, ":1}"),
            piece(None, b, work, "}"),
        ],
        [
            piece(Some(0), a, Some("wo"), ""),
            piece(Some(0), None, Some("rk"), r#"{"n":1}"#),
            piece(Some(0), b, work, "{"),
            piece(Some(0), None, None, "}"),
        ],
    ] {
        assert_eq!(
            play(text("") + &deltas(&pieces) + DONE, |builder| builder).await.conversation,
            whole,
            "{pieces:?}"
        );
    }
}

#[tokio::test]
async fn reasoning_and_signatures_are_replayed_and_not_shown() {
    let detail = |text, signature: Option<&str>| json!([{ "type": "reasoning.text", "index": 0, "format": "x", "text": text, "signature": signature }]);
    let mut signed = call("a", "work", "{}");
    signed["extra_content"] = json!({ "google": { "thought_signature": "sig" } });
    let pieces = [
        json!({ "reasoning_content": "H", "reasoning_details": detail("H", None) }),
        json!({ "reasoning_content": "m.", "reasoning_details": detail("m.", Some("s")) }),
        json!({ "reasoning_content": null, "tool_calls": [signed] }),
    ];
    let played = play(deltas(&pieces) + DONE, |builder| builder).await;
    let replayed = json!({ "role": "assistant", "content": null, "reasoning_content": "Hm.", "reasoning_details": detail("Hm.", Some("s")), "tool_calls": [signed] });
    assert_eq!(
        (&played.requests[1]["messages"][1], played.shown),
        (&replayed, vec!["Done.".into()])
    );
}

#[tokio::test]
async fn a_stream_that_fails_runs_no_call_and_is_not_retried_once_text_was_shown() {
    let start = text("Let me") + &deltas(&[json!({ "tool_calls": [call("a", "work", "")] })]);
    for (end, cause) in [
        (String::new(), "ended before"),
        ("data: {\"error\":{\"message\":\"overloaded\"}}\n\n".to_owned() + DONE, "overloaded"),
        ("event: error\ndata: overloaded\n\n".into(), "overloaded"),
        ("data: {\"choices\": 7}\n\n".into(), "not as expected"),
        (text(&"x".repeat(5000)), "max_reply_bytes"),
    ] {
        let played = play(start.clone() + &end, |builder| builder.max_reply_bytes(4000)).await;
        assert_mentions(with_causes(played.outcome.unwrap_err()), &[cause]);
        assert_eq!(
            (played.requests.len(), played.runs.len(), played.conversation),
            (1, 0, hello())
        );
    }
    let unseen =
        play(deltas(&[json!({ "tool_calls": [call("a", "work", "")] })]), |builder| builder).await;
    assert_eq!((unseen.shown, unseen.runs.len()), (vec!["Done.".into()], 0));
}

#[tokio::test]
async fn the_timeout_is_on_silence() {
    let limited =
        |builder: OpenAiCompatibleBuilder| builder.request_timeout(Duration::from_secs(2));
    let (steady, silent) = tokio::join!(
        play(": wait\n~".repeat(12) + &text("Hi") + DONE, limited),
        play("~".repeat(100), limited)
    );
    assert_eq!(steady.shown, ["Hi"]);
    assert_kind!(silent.outcome.unwrap_err(), Transport { .. });
    assert_eq!(silent.requests.len(), 1);
}

#[tokio::test]
async fn a_reply_that_is_not_streamed_is_shown_once() {
    let (_server, provider) = model([says("All of it.")]).await;
    let shown = Log::new();
    let log = shown.clone();
    execute(
        &provider,
        &mut hello(),
        ChatOptions::new().on_text(move |piece| log.push(piece.to_owned())),
    )
    .await
    .unwrap();
    assert_eq!(shown.entries(), ["All of it."]);
}
