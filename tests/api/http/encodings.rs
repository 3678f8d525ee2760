//! A reply is decompressed and read as UTF-8, whether it is a task, a chat reply, a stream or a download.

use aist_client::chat::{ChatOptions, execute};
use aist_client::{Cleanup, Result};
use serde_json::json;
use wiremock::matchers::{method, path};
use wiremock::{Mock, ResponseTemplate};

use crate::support::chat::{hello, provider_for, says};
use crate::support::gzip::{encoded, gzip};
use crate::support::*;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// `Уфа` in windows-1251.
const NOT_UTF_8: &[u8] = b"\xD3\xF4\xE0";

/// What a server does to a body. It returns the `Content-Encoding` too.
type Encode = fn(&[u8]) -> (Vec<u8>, &'static str);

fn replaced(body: &[u8], word: &[u8]) -> Vec<u8> {
    let (before, after) = str::from_utf8(body).unwrap().split_once("Уфа").unwrap();
    [before.as_bytes(), word, after.as_bytes()].concat()
}

/// The answer `Уфа` as it is read from a task, a chat reply and a chat stream.
async fn answers(encode: Encode) -> Vec<Result<String>> {
    let reply = |body: String, content_type| {
        let (body, encoding) = encode(body.as_bytes());
        encoded(body, encoding, content_type)
    };
    let turn = json!({ "output": [{ "type": "text", "text": "Уфа" }] });
    let task = json!({ "uuid": "t1", "status": "completed", "turn": turn });
    let (_server, client) = answering_once(reply(task.to_string(), "application/json")).await;
    let mut answers = vec![client.get_task("t1").await.map(|task| task.text())];

    let chunk = json!({ "choices": [{ "delta": { "content": "Уфа" } }] });
    for reply in [
        reply(says("Уфа").to_string(), "application/json; charset=windows-1251"),
        reply(format!("data: {chunk}\n\ndata: [DONE]\n\n"), "text/event-stream"),
    ] {
        let (server, _) = answering(reply).await;
        let provider = provider_for(&server).retry_policy(no_retries()).build().unwrap();
        let completion = execute(&provider, &mut hello(), ChatOptions::new().on_text(|_| ())).await;
        answers.push(completion.map(|completion| completion.message.text()));
    }
    answers
}

#[tokio::test]
async fn gzip_in_any_spelling_and_a_byte_order_mark_are_read() {
    let ways: [Encode; 4] = [
        |body| ([BYTE_ORDER_MARK, body].concat(), "identity"),
        |body| (gzip([BYTE_ORDER_MARK, body].concat()), "GZIP"),
        |body| (body.chunks(1).flat_map(gzip).collect(), "x-gzip"),
        |body| (body.into(), "UTF-8"),
    ];
    for encode in ways {
        for answer in answers(encode).await {
            assert_eq!(answer.unwrap(), "Уфа");
        }
    }
}

#[tokio::test]
async fn another_charset_or_compression_is_refused_by_name() {
    let ways: [(Encode, &str); 3] = [
        (|body| (replaced(body, NOT_UTF_8), "identity"), "not UTF-8"),
        (|body| (body.into(), "br"), "`br`"),
        (|body| (gzip(gzip(body)), "gzip, gzip"), "`gzip, gzip`"),
    ];
    for (encode, cause) in ways {
        for answer in answers(encode).await {
            assert_mentions(answer.unwrap_err(), &[cause]);
        }
    }
}

#[tokio::test]
async fn no_handler_runs_on_another_charset_and_the_task_is_canceled() {
    let calls = json!([{ "id": "a", "name": "work", "arguments": { "city": "Уфа" } }]);
    let body = replaced(interrupt(&calls).to_string().as_bytes(), NOT_UTF_8);
    // This answers the create too.
    let (_server, client) = answering_once(ResponseTemplate::new(200).set_body_bytes(body)).await;
    let (tool, runs) = work_tool();
    let error = client.run_task(request(), options().tools([tool])).await.unwrap_err();
    assert_eq!((runs.entries().len(), error.cleanup()), (0, Cleanup::Confirmed));
    assert_mentions(error, &["not UTF-8"]);
}

#[tokio::test]
async fn a_create_and_a_refusal_may_start_with_a_byte_order_mark() {
    let marked = |status, body: serde_json::Value| {
        ResponseTemplate::new(status).set_body_string(format!("\u{feff}{body}"))
    };
    let (server, client) = answering(marked(200, task("completed"))).await;
    client.run_task(request(), options()).await.unwrap();

    Mock::given(method("GET"))
        .respond_with(marked(400, json!({ "message": "no" })))
        .mount(&server)
        .await;
    assert_kind!(client.get_task("t1").await.unwrap_err(), Api { message, .. } if message == "no");
}

async fn downloaded(body: Vec<u8>, encoding: &str) -> Result<Vec<u8>> {
    let (server, client) = answering(encoded(body, encoding, "text/csv")).await;
    let base = json_reply(200, &json!({ "url": server.uri() }));
    Mock::given(path("/api/storage/base")).respond_with(base).mount(&server).await;
    let mut content = Vec::new();
    client.download_file(&stored_at("a")).to_writer(&mut content).await.map(|_| content)
}

#[tokio::test]
async fn a_download_has_all_members_and_stays_bytes() {
    let members = [gzip(BYTE_ORDER_MARK), gzip(NOT_UTF_8)].concat();
    for encoding in ["gzip", "GZIP", "x-gzip"] {
        let content = downloaded(members.clone(), encoding).await.unwrap();
        assert_eq!(content, [BYTE_ORDER_MARK, NOT_UTF_8].concat());
    }
    assert_mentions(downloaded(members.clone(), "br").await.unwrap_err(), &["`br`"]);
    downloaded(members[..members.len() - 3].into(), "gzip").await.unwrap_err();
}

#[tokio::test]
async fn the_limit_on_a_reply_counts_its_decoded_bytes() {
    let (server, _) = answering(encoded(gzip([b' '; 4000]), "gzip", "application/json")).await;
    let client = builder(server.uri(), TOKEN).max_reply_bytes(1000).build().unwrap();
    assert_kind!(client.get_task("t1").await.unwrap_err(), ReplyTooLarge { .. });
}
