//! Over HTTP, a reply's status says whether a call may have run. Its wording never does.

use aist_client::journal::Journal;
use aist_client::mcp::McpServer;
use aist_client::testing::Script;
use aist_client::{Error, Tool};
use serde_json::{Value, json};
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::raw::{act, act_tool};
use crate::support::*;

fn result(request: &Value, result: &Value) -> ResponseTemplate {
    json_reply(200, &json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
}

fn error(status: u16, id: &Value, code: i32, message: &str) -> ResponseTemplate {
    json_reply(
        status,
        &json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }),
    )
}

fn done(request: &Value) -> ResponseTemplate {
    result(request, &json!({ "content": [{ "type": "text", "text": "done" }] }))
}

/// A server with sessions and the tool `act`. `special` may answer a request first, and is told how many of
/// its method came before. The log has each request's method.
async fn server(
    special: impl Fn(&Value, usize) -> Option<ResponseTemplate> + Send + Sync + 'static,
) -> (MockServer, Log<String>) {
    let server = mock_server().await;
    let methods = Log::<String>::new();
    let log = methods.clone();
    let answer = move |request: &Request| {
        let request: Value = request.body_json().unwrap();
        let name = request["method"].as_str().unwrap_or_default();
        let before = count(&log, name);
        log.push(name.into());
        special(&request, before).unwrap_or_else(|| match name {
            "initialize" => {
                let info = json!({ "name": "mock", "version": "1" });
                let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info });
                result(&request, &hello).insert_header("mcp-session-id", format!("session-{before}"))
            }
            "tools/list" => result(&request, &json!({ "tools": [{ "name": "act" }] })),
            "tools/call" => done(&request),
            _ => ResponseTemplate::new(202),
        })
    };
    Mock::given(method("POST")).respond_with(answer).mount(&server).await;
    Mock::given(method("GET")).respond_with(ResponseTemplate::new(405)).mount(&server).await;
    (server, methods)
}

fn count(methods: &Log<String>, name: &str) -> usize {
    methods.entries().iter().filter(|method| *method == name).count()
}

/// The tool of a server that gives its first call `reply`.
async fn first_call_gets(
    reply: impl Fn(&Value) -> ResponseTemplate + Send + Sync + 'static,
) -> (MockServer, Log<String>, Tool) {
    let (server, methods) = server(move |request, before| {
        (request["method"] == "tools/call" && before == 0).then(|| reply(request))
    })
    .await;
    let tool = act_tool(&McpServer::builder().connect(server.uri()).await.unwrap()).await;
    (server, methods, tool)
}

#[tokio::test]
async fn a_server_error_with_a_json_body_may_have_run() {
    for (status, code) in [(504, -32001), (500, -32603)] {
        let (_server, methods, tool) =
            first_call_gets(move |call| error(status, &call["id"], code, "too slow")).await;
        let fault = with_causes(act(&tool, "").await.unwrap_err());
        assert_mentions(fault, &["may have run", &status.to_string(), "too slow"]);
        assert_eq!(count(&methods, "tools/call"), 1);
    }
}

#[tokio::test]
async fn an_error_with_the_status_200_is_the_servers_answer_whatever_it_says() {
    for message in ["Bad Request: Server not initialized", "Session expired (HTTP 404)"] {
        let (_server, methods, tool) =
            first_call_gets(move |call| error(200, &call["id"], -32603, message)).await;
        assert_mentions(act(&tool, "").await.unwrap().text(), &[message]);
        assert_eq!(count(&methods, "tools/call"), 1);
    }
}

#[tokio::test]
async fn a_400_for_an_old_session_leads_to_a_new_handshake() {
    let plain =
        ResponseTemplate::new(400).set_body_string("Bad Request: No valid session ID provided");
    for refusal in [plain, error(400, &Value::Null, -32000, "Bad Request: Server not initialized")]
    {
        let (_server, methods, tool) = first_call_gets(move |_| refusal.clone()).await;
        assert_eq!(act(&tool, "").await.unwrap().text(), "done");
        assert_eq!(count(&methods, "initialize"), 2);
    }
}

#[tokio::test]
async fn a_429_is_transient_and_leaves_its_call_for_the_keys_next_use() {
    let (_server, methods, tool) =
        first_call_gets(|_| ResponseTemplate::new(429).insert_header("retry-after", "1")).await;
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path().join("runs.db")).await.unwrap();
    let script = Script::new().call("act", json!({}));
    let (_service, client) = fake_with(script, |builder| builder.journal(journal.clone())).await;
    let options = options().key("k").tools([tool]);

    let error = client.run_task(request(), options.clone()).await.unwrap_err();
    let cause = std::error::Error::source(&error).unwrap().downcast_ref::<Error>().unwrap();
    assert_kind!(cause, Mcp { may_have_run: false, .. });
    assert!(error.is_transient() && cause.is_transient() && !error.is_key_spent(), "{error:?}");
    assert_eq!(journal.unknown_calls().await.unwrap(), []);
    client.run_task(request(), options).await.unwrap();
    assert_eq!(count(&methods, "tools/call"), 2);
}

#[tokio::test]
async fn a_call_that_asks_only_for_its_state_back_goes_on() {
    let wants_state = |call: &Value| {
        result(call, &json!({ "resultType": "input_required", "requestState": "half" }))
    };
    let (server, _, tool) = first_call_gets(wants_state).await;
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");
    let requests = server.received_requests().await.unwrap();
    assert_eq!(
        requests.last().unwrap().body_json::<Value>().unwrap()["params"]["requestState"],
        "half"
    );

    // Its first part has run, whatever becomes of the second.
    let (server, _) = self::server(move |request, before| match before {
        _ if request["method"] != "tools/call" => None,
        0 => Some(wants_state(request)),
        _ => Some(ResponseTemplate::new(429)),
    })
    .await;
    let tool = act_tool(&McpServer::builder().connect(server.uri()).await.unwrap()).await;
    assert_mentions(with_causes(act(&tool, "").await.unwrap_err()), &["may have run"]);
}

#[tokio::test]
async fn a_refusal_of_a_calls_second_part_leaves_the_first_in_doubt() {
    let wants_state = json!({ "resultType": "input_required", "requestState": "half" });
    let (server, _) = server(move |request, before| match before {
        _ if request["method"] != "tools/call" => None,
        0 => Some(result(request, &wants_state)),
        _ => Some(error(200, &request["id"], -32602, "bad state")),
    })
    .await;
    let tool = act_tool(&McpServer::builder().connect(server.uri()).await.unwrap()).await;
    assert_mentions(
        act(&tool, "").await.unwrap().text(),
        &["may have had its effect", "bad state"],
    );
}

#[tokio::test]
async fn an_empty_cursor_is_followed_unless_it_means_the_end() {
    type Second = fn(&Value) -> ResponseTemplate;
    fn first_page(request: &Value) -> ResponseTemplate {
        result(request, &json!({ "tools": [{ "name": "act" }], "nextCursor": "" }))
    }
    let seconds: [(Second, usize); 3] = [
        (|request| result(request, &json!({ "tools": [{ "name": "more" }] })), 2),
        (first_page, 1),
        (|request| error(200, &request["id"], -32602, "invalid cursor"), 1),
    ];
    for (second, tools) in seconds {
        let (server, methods) = server(move |request, before| {
            (request["method"] == "tools/list")
                .then(|| if before == 0 { first_page(request) } else { second(request) })
        })
        .await;
        let listed =
            McpServer::builder().connect(server.uri()).await.unwrap().tools().await.unwrap();
        assert_eq!((listed.len(), count(&methods, "tools/list")), (tools, 2));
    }
}

#[tokio::test]
async fn a_401_at_the_discovery_is_named() {
    let (server, _) = server(|request, _| match request["method"].as_str()? {
        "initialize" => Some(error(400, &request["id"], -32022, "Unsupported protocol version")),
        _ => Some(ResponseTemplate::new(401)),
    })
    .await;
    let quoted = format!("\"{}\"", server.uri());
    assert_mentions(McpServer::builder().connect(quoted).await.unwrap_err(), &["401", "`token`"]);
}

#[tokio::test]
async fn a_result_may_end_in_half_an_emoji() {
    let half = |call: &Value| {
        let body = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"Done \ud83d"}]}}"#;
        ResponseTemplate::new(200)
            .set_body_raw(body.replace("$ID", &call["id"].to_string()), "application/json")
    };
    let (_server, _, tool) = first_call_gets(half).await;
    assert_eq!(act(&tool, "").await.unwrap().text(), "Done \u{FFFD}");
}

#[tokio::test]
async fn a_call_that_gets_424_may_have_run() {
    let (_server, _, tool) =
        first_call_gets(|request| error(424, &request["id"], -32010, "crashed")).await;
    let fault = act(&tool, "").await.unwrap_err();
    let cause = std::error::Error::source(&fault).unwrap().downcast_ref::<Error>().unwrap();
    assert_kind!(cause, Mcp { may_have_run: true, .. });
}

#[tokio::test]
async fn forty_calls_are_all_sent_before_any_is_answered() {
    let slow = |request: &Value, _| {
        (request["method"] == "tools/call").then(|| done(request).set_delay(HOUR))
    };
    let (server, methods) = server(slow).await;
    let tool = act_tool(&McpServer::connect(server.uri()).await.unwrap()).await;
    tokio::select! {
        _ = futures_util::future::join_all((0..40).map(|_| act(&tool, ""))) => panic!("they were answered"),
        () = until(|| count(&methods, "tools/call") == 40) => {}
    }
}

#[tokio::test]
async fn a_cursor_that_was_seen_before_ends_the_list() {
    let (server, methods) = server(|request, before| {
        let page = json!({ "tools": [{ "name": "act" }], "nextCursor": (before % 2).to_string() });
        (request["method"] == "tools/list").then(|| result(request, &page))
    })
    .await;
    let tools = McpServer::connect(server.uri()).await.unwrap().tools().await.unwrap();
    assert_eq!((tools.len(), count(&methods, "tools/list")), (1, 3));
}

#[tokio::test]
async fn a_reply_in_gzip_with_a_byte_order_mark_is_read() {
    use crate::support::gzip::{encoded, gzip};
    let (_server, _, tool) = first_call_gets(|request| {
        let content = json!({ "content": [{ "type": "text", "text": "done" }] });
        let reply = json!({ "jsonrpc": "2.0", "id": request["id"], "result": content });
        encoded(gzip(format!("\u{feff}{reply}")), "gzip", "application/json")
    })
    .await;
    assert_eq!(act(&tool, "").await.unwrap().text(), "done");
}
