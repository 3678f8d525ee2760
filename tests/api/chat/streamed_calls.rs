//! The calls that run are exactly the complete ones of a reply that ended well, once each.

use aist_client::Result;
use aist_client::chat::{ChatOptions, Completion, execute};
use proptest::prelude::*;
use serde_json::{Value, json};
use wiremock::matchers::any as any_request;
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::*;
use crate::support::drawn::{check_some, json_value};
use crate::support::*;

const DONE: &str = "data: [DONE]\n\n";

fn piece(index: Option<usize>, id: Option<&str>, name: Option<&str>, arguments: &str) -> String {
    let call =
        json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments } });
    format!("data: {}\n\n", json!({ "choices": [{ "delta": { "tool_calls": [call] } }] }))
}

fn finish(reason: &str) -> String {
    format!("data: {}\n\n{DONE}", json!({ "choices": [{ "delta": {}, "finish_reason": reason }] }))
}

/// Returns the outcome, the arguments of each call that ran, and the number of requests.
async fn play(events: String) -> (Result<Completion>, Vec<Value>, usize) {
    let first = ResponseTemplate::new(200).set_body_raw(events, "text/event-stream");
    let server = mock_server().await;
    let (tool, runs) = work_tool();
    let replies = in_turn([first, json_reply(200, &says("Done."))].into_iter());
    Mock::given(any_request()).respond_with(replies).mount(&server).await;
    let options = ChatOptions::new().tools([tool]).on_text(|_| {});
    let outcome = execute(&provider_for(&server).build().unwrap(), &mut hello(), options).await;
    (outcome, runs.entries(), sent(&server).await.len())
}

/// How a server numbers the pieces of its calls.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Numbering {
    ByCall,
    ByPiece,
    AlwaysZero,
    Absent,
}

/// What a server sends more than once.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Repeating {
    Nothing,
    AllArgumentsSoFar,
    WholeCallAtTheEnd,
    EveryPieceAtTheEnd,
}

#[derive(Clone, Debug)]
struct Habits {
    numbering: Numbering,
    repeating: Repeating,
    labels_every_piece: bool,
    interleaves: bool,
    piece_size: usize,
}

fn habits() -> impl Strategy<Value = Habits> {
    use {Numbering::*, Repeating::*};
    let numbering = prop::sample::select(vec![ByCall, ByPiece, AlwaysZero, Absent]);
    let repeating = prop::sample::select(vec![
        Nothing,
        AllArgumentsSoFar,
        WholeCallAtTheEnd,
        EveryPieceAtTheEnd,
    ]);
    (numbering, repeating, any::<bool>(), any::<bool>(), 1..30_usize).prop_map(
        |(numbering, repeating, labels_every_piece, interleaves, piece_size)| Habits {
            numbering,
            repeating,
            labels_every_piece,
            // Pieces can be interleaved only if something says whose they are.
            interleaves: interleaves && (labels_every_piece || numbering == ByCall),
            piece_size,
        },
    )
}

fn stream(calls: &[Value], habits: &Habits) -> Vec<String> {
    // The call's number, the piece's number in its call, and its text.
    let mut pieces = Vec::new();
    for (call, text) in calls.iter().map(Value::to_string).enumerate() {
        pieces.push((call, 0, String::new()));
        for start in (0..text.len()).step_by(habits.piece_size) {
            let from = if habits.repeating == Repeating::AllArgumentsSoFar { 0 } else { start };
            pieces.push((
                call,
                start + 1,
                text[from..text.len().min(start + habits.piece_size)].into(),
            ));
        }
    }
    if habits.interleaves {
        pieces.sort_by_key(|(_, position, _)| *position);
    }
    match habits.repeating {
        Repeating::WholeCallAtTheEnd => pieces
            .extend(calls.iter().enumerate().map(|(call, whole)| (call, 0, whole.to_string()))),
        Repeating::EveryPieceAtTheEnd => pieces.extend(pieces.clone()),
        Repeating::Nothing | Repeating::AllArgumentsSoFar => {}
    }
    let event = |(count, (call, position, text)): (usize, (usize, usize, String))| {
        let index = match habits.numbering {
            Numbering::ByCall => Some(call),
            Numbering::ByPiece => Some(count),
            Numbering::AlwaysZero => Some(0),
            Numbering::Absent => None,
        };
        let id = (position == 0 || habits.labels_every_piece).then(|| format!("c{call}"));
        piece(index, id.as_deref(), id.as_ref().map(|_| "work"), &text)
    };
    pieces.into_iter().enumerate().map(event).collect()
}

#[test]
fn however_calls_are_split_interleaved_repeated_or_cut_short() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let calls = prop::collection::vec(json_value().prop_map(|value| json!({ "a": value })), 1..4);
    let bad_end = prop::sample::select(vec![
        String::new(),
        format!("error: {{\"code\":400,\"message\":\"no room\"}}\n\n{DONE}"),
        format!("{{\"error\":\"no room\"}}\n\n{DONE}"),
        finish("abort"),
        finish("content_filter"),
        finish("insufficient_system_resource"),
    ]);
    let cut = prop::option::weighted(0.3, (any::<prop::sample::Index>(), bad_end));
    check_some(200, (calls, habits(), cut), |(calls, habits, cut)| {
        let events = stream(&calls, &habits);
        let (events, expected) = match cut {
            Some((at, end)) => (events[..=at.index(events.len())].concat() + &end, Vec::new()),
            None => (events.concat() + &finish("tool_calls"), calls),
        };
        assert_eq!(runtime.block_on(play(events.clone())).1, expected, "{events}");
    });
}

#[tokio::test]
async fn calls_that_share_an_id_and_differ_all_run() {
    let opening = |index| piece(Some(index), Some("call_0"), Some("work"), "");
    let rest = |index: usize| piece(Some(index), None, None, &json!({ "n": index }).to_string());
    for events in
        [[opening(0), rest(0), opening(1), rest(1)], [opening(0), opening(1), rest(0), rest(1)]]
    {
        assert_eq!(play(events.concat() + DONE).await.1, [json!({ "n": 0 }), json!({ "n": 1 })]);
    }
}

#[tokio::test]
async fn an_error_line_is_the_servers_error() {
    let events =
        piece(Some(0), Some("a"), Some("work"), "") + "error: {\"message\":\"no room\"}\n\n" + DONE;
    assert_mentions(play(events).await.0.unwrap_err(), &["no room"]);
}

#[tokio::test]
async fn an_error_event_is_retried_like_the_status_that_it_names() {
    for (error, requests) in [
        (json!({ "code": 502, "message": "gone" }), 2),
        (json!({ "code": "429", "message": "busy" }), 2),
        (json!({ "type": "server_error", "message": "oops" }), 2),
        (json!({ "code": 400, "type": "server_error", "message": "bad" }), 1),
        (json!({ "code": 429, "message": "insufficient_quota" }), 1),
    ] {
        let error = json!({ "error": error });
        assert_eq!(play(format!("data: {error}\n\n")).await.2, requests, "{error}");
        let (server, provider) = model([error, says("Done.")]).await;
        let _ = execute(&provider, &mut hello(), ChatOptions::new()).await;
        assert_eq!(sent(&server).await.len(), requests);
    }
}

#[tokio::test]
async fn a_model_that_streams_calls_without_end_is_refused() {
    let call = |index: usize| piece(Some(index), Some(&index.to_string()), Some("work"), "{}");
    let (outcome, runs, _) = play((0..1001).map(call).collect::<String>() + DONE).await;
    assert_mentions(with_causes(outcome.unwrap_err()), &["more than 1000 calls"]);
    assert!(runs.is_empty());
}

#[tokio::test]
async fn a_filtered_reply_is_an_empty_message_with_that_reason() {
    let with_call = json!({ "tool_calls": [call("a", "work", "")] });
    for message in [Value::Null, with_call] {
        let (_server, provider) = model([reply(&message, "content_filter")]).await;
        let (tool, runs) = work_tool();
        let reply =
            execute(&provider, &mut hello(), ChatOptions::new().tools([tool])).await.unwrap();
        assert_eq!(
            (reply.message.text(), reply.finish_reason.unwrap()),
            (String::new(), "content_filter".into())
        );
        assert!(runs.entries().is_empty() && reply.message.tool_calls().is_empty());
    }
}

#[tokio::test]
async fn unset_stream_options_are_left_out() {
    let (server, _) = model([says("Hi")]).await;
    let provider =
        provider_for(&server).extra_field("stream_options", Value::Null).build().unwrap();
    for options in [ChatOptions::new(), ChatOptions::new().on_text(|_| {})] {
        execute(&provider, &mut hello(), options).await.unwrap();
    }
    assert!(sent(&server).await.iter().all(|body| body.get("stream_options").is_none()));
}
