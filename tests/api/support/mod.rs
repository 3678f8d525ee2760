//! What most tests need: quick settings, servers and small tools.

pub(crate) mod bank;
pub(crate) mod chat;
pub(crate) mod child;
pub(crate) mod drawn;
pub(crate) mod example;
pub(crate) mod garbling;
pub(crate) mod gzip;
pub(crate) mod socket;
pub(crate) mod tls;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aist_client::testing::{FakeService, Script};
use aist_client::{
    CancellationToken, Client, ClientBuilder, Error, Event, Item, Result, RetryPolicy, RunOptions,
    Task, TaskFile, TaskRequest, Tool, ToolOutput, text_input,
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use wiremock::matchers::{any, method, path};
use wiremock::{Mock, MockServer, ResponseTemplate};

pub(crate) const TOKEN: &str = "s3cret.t0ken";
pub(crate) const TICK: Duration = Duration::from_millis(10);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// Fails the test unless the error's kind matches the pattern.
macro_rules! assert_kind {
    ($error:expr, $($pattern:tt)+) => {{
        let error = &$error;
        assert!(matches!(error.kind(), aist_client::ErrorKind::$($pattern)+), "{error:?}");
    }};
}
pub(crate) use assert_kind;

#[track_caller]
pub(crate) fn assert_mentions(text: impl std::fmt::Display, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

/// The error's message, then those of its causes.
pub(crate) fn with_causes(error: Error) -> String {
    format!("{:#}", anyhow::Error::new(error))
}

pub(crate) fn request() -> TaskRequest {
    TaskRequest::new(1, [text_input("Hello")])
}

/// An output file of a task, with a name that is not safe to save under.
pub(crate) fn stored_at(path: &str) -> TaskFile {
    let file = json!({ "name": "../../evil", "provider_data": { "path": path } });
    Item::from(json!({ "type": "file", "file": file })).file().unwrap()
}

pub(crate) fn options() -> RunOptions {
    // A grace of polls alone, which does not depend on the machine's speed.
    RunOptions::new().poll_interval(TICK).stale_read_grace(3, Duration::ZERO).cleanup_timeout(HOUR)
}

pub(crate) fn quick_retries() -> RetryPolicy {
    RetryPolicy::new().delays(TICK, TICK)
}

pub(crate) fn no_retries() -> RetryPolicy {
    RetryPolicy::new().budget(Duration::ZERO).create_budget(Duration::ZERO)
}

pub(crate) fn builder(url: impl Into<String>, token: impl Into<String>) -> ClientBuilder {
    Client::builder(url, token).retry_policy(quick_retries())
}

pub(crate) fn client_for(url: impl Into<String>) -> Client {
    builder(url, TOKEN).build().unwrap()
}

pub(crate) async fn fake(script: Script) -> (FakeService, Client) {
    fake_with(script, |builder| builder).await
}

pub(crate) async fn fake_with(
    script: Script,
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> (FakeService, Client) {
    let service = FakeService::start(script).await;
    let client = configure(builder(service.url(), service.token())).build().unwrap();
    (service, client)
}

pub(crate) fn spawn_run(client: &Client, options: RunOptions) -> JoinHandle<Result<Task>> {
    let client = client.clone();
    tokio::spawn(async move { client.run_task(request(), options).await })
}

/// Calls `work` once, then completes.
pub(crate) fn one_call() -> Script {
    Script::new().call("work", json!({})).reply("done")
}

pub(crate) fn endless() -> Script {
    Script::new().think(Duration::MAX)
}

pub(crate) async fn mock_server() -> MockServer {
    MockServer::builder().start().await
}

/// A server that gives every request the same reply.
pub(crate) async fn answering(reply: ResponseTemplate) -> (MockServer, Client) {
    let server = mock_server().await;
    Mock::given(any()).respond_with(reply).with_priority(9).mount(&server).await;
    let client = client_for(server.uri());
    (server, client)
}

/// Like `answering`, with a client that does not ask again.
pub(crate) async fn answering_once(reply: ResponseTemplate) -> (MockServer, Client) {
    let (server, _) = answering(reply).await;
    let client = builder(server.uri(), TOKEN).retry_policy(no_retries()).build().unwrap();
    (server, client)
}

/// A server whose task `t1` reads as each of `polls` in turn, and as the last one for ever.
pub(crate) async fn polled_as(polls: impl IntoIterator<Item = Value>) -> (MockServer, Client) {
    let (server, client) = answering(ResponseTemplate::new(200)).await;
    Mock::given(path("/api/tasks"))
        .respond_with(json_reply(201, &task("pending")))
        .mount(&server)
        .await;
    let replies = in_turn(polls.into_iter().map(|poll| json_reply(200, &poll)));
    Mock::given(method("GET")).respond_with(replies).mount(&server).await;
    (server, client)
}

/// Gives each reply once, and the last one for ever.
pub(crate) fn in_turn(
    replies: impl Iterator<Item = ResponseTemplate>,
) -> impl wiremock::Respond + 'static {
    let replies = Mutex::new(replies.collect::<Vec<_>>());
    move |_: &wiremock::Request| {
        let mut replies = replies.lock().unwrap();
        if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() }
    }
}

pub(crate) fn json_reply(status: u16, body: &Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

pub(crate) fn task(status: &str) -> Value {
    json!({ "uuid": "t1", "status": status })
}

pub(crate) fn interrupt(calls: &Value) -> Value {
    json!({ "uuid": "t1", "status": "interrupted", "pending_tool_calls": calls })
}

/// The JSON bodies that reached a path with this ending.
pub(crate) async fn bodies(server: &MockServer, ending: &str) -> Vec<Value> {
    let requests = server.received_requests().await.unwrap();
    let matching = requests.iter().filter(|request| request.url.path().ends_with(ending));
    matching.map(|request| request.body_json().unwrap()).collect()
}

/// A list that callbacks write to and the test reads.
pub(crate) struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// The tool `work`, which answers `run N`, and the arguments of each of its runs.
pub(crate) fn work_tool() -> (Tool, Log<Value>) {
    let runs = Log::new();
    let log = runs.clone();
    let tool = Tool::new("work", "Works.", json!({ "type": "object" }), move |args: Value| {
        log.push(args);
        std::future::ready(format!("run {}", log.entries().len()))
    });
    (tool, runs)
}

/// The tool `name`, which fires `started` and never ends.
pub(crate) fn stuck_tool(name: &str, started: &CancellationToken) -> Tool {
    let started = started.clone();
    Tool::new(name, "Hangs.", json!({}), move |_: Value| {
        started.cancel();
        std::future::pending::<()>()
    })
}

/// `options`, and the events of the runs that use them.
pub(crate) fn with_events(options: RunOptions) -> (RunOptions, Log<Event>) {
    let events = Log::new();
    let log = events.clone();
    (options.on_event(move |event| log.push(event.clone())), events)
}

/// Stops the run as soon as it has sent its results, and so before its next poll.
pub(crate) fn stopping_after_a_round(options: RunOptions) -> RunOptions {
    let token = CancellationToken::new();
    options.cancellation_token(token.clone()).on_event(move |event| {
        if matches!(event, Event::ResultsSent { .. }) {
            token.cancel();
        }
    })
}

/// The statuses of the service's tasks, oldest first.
pub(crate) fn statuses(service: &FakeService) -> Vec<String> {
    service.tasks().iter().map(|task| task.status.to_string()).collect()
}

/// Waits for something that gives no signal.
pub(crate) async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.expect("the condition never held");
}

/// The tool `echo`, which answers with its arguments.
pub(crate) fn echo_tool(schema: Value) -> Tool {
    Tool::new("echo", "Echoes.", schema, |arguments: Value| async { arguments })
}

/// The JSON that a tool answered with, or why it refused its arguments.
pub(crate) fn echoed(output: &ToolOutput) -> Result<Value, String> {
    match output.reason() {
        Some("invalid_arguments") => Err(output.text().into()),
        _ => Ok(serde_json::from_str(output.text()).unwrap()),
    }
}
