//! The `conformance` example reports on a server, and harms nothing on it.

use std::iter::repeat;

use aist_client::ToolCall;
use aist_client::testing::{FakeService, Fault, Route, Script};
use serde_json::json;
use wiremock::matchers::path;
use wiremock::{Mock, ResponseTemplate};

use crate::support::example::{example, example_on, failure, stdout};
use crate::support::*;

/// Does as the probes ask, and answers other questions at once.
fn obedient() -> Script {
    Script::new().then(|task| {
        if !task.question().contains("together") {
            return Script::new().reply("done").cost(0.5);
        }
        let calls =
            [("a", "ping"), ("b", "pong")].map(|(id, name)| ToolCall::new(id, name, json!({})));
        Script::new().calls(calls).call("ping", json!({}))
    })
}

fn unconfirmed_facts() -> Vec<&'static str> {
    let (_, section) =
        include_str!("../../../docs/protocol.md").split_once("## Unconfirmed").unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    rows.skip(1).collect()
}

async fn with_a_foreign_task(script: Script) -> FakeService {
    let script = Script::new()
        .then(move |task| if task.question() == "Hello" { one_call() } else { script.clone() });
    let (service, client) = fake(script).await;
    client.create_task(&request()).await.unwrap();
    service
}

#[track_caller]
fn assert_only_the_foreign_task_is_active(service: &FakeService) {
    let tasks = service.tasks();
    assert_eq!(tasks[0].status.as_str(), "interrupted");
    assert!((2..=10).contains(&tasks.len()), "{:?}", statuses(service));
    assert!(tasks[1..].iter().all(|task| task.status.is_terminal()), "{:?}", statuses(service));
}

#[tokio::test]
async fn it_needs_the_variables() {
    assert_mentions(failure(&mut example("conformance")).await, &["AIST_BASE_URL is not set"]);
}

#[tokio::test]
async fn it_warns_first_and_speaks_to_every_unconfirmed_fact() {
    let service = with_a_foreign_task(obedient()).await;
    let mut command = example_on("conformance", &service);
    command.env("AIST_BASE_URL", format!(" {}/ ", service.url()));
    let shown = stdout(command.env("AIST_TOKEN", format!("Bearer {}\n", service.token()))).await;

    assert!(shown.starts_with("This will create a few billable tasks"), "{shown}");
    assert!(unconfirmed_facts().len() > 10);
    assert_mentions(&shown, &unconfirmed_facts());
    assert_mentions(
        &shown,
        &[
            "a wrong token gets HTTP 401",
            "a second cancel gets HTTP 409",
            "one result for several calls gets HTTP 422",
            "a whole answer gets HTTP 204 with no body",
            r#"`"properties": {}` was accepted and called"#,
            "an upload of that name gets HTTP 422",
            "20,001 characters get HTTP 204",
            "21 turns end as completed",
            "the list has the headers []",
            "was fresh",
            r#"["a", "b"], then ["call-2"]"#,
            "`cost.total`\n    number",
        ],
    );
    assert_only_the_foreign_task_is_active(&service);
    assert_eq!(service.request_count(Route::DownloadFile), 1);
}

#[tokio::test]
async fn it_shows_a_server_that_behaves_otherwise() {
    let service = with_a_foreign_task(obedient()).await;
    service.inject(Route::SubmitToolResults, [Fault::Status(200), Fault::Status(200)]);
    let shown = stdout(&mut example_on("conformance", &service)).await;
    assert_mentions(shown, &["one result for several calls gets HTTP 200"]);
    assert_only_the_foreign_task_is_active(&service);
}

#[tokio::test]
async fn a_model_that_calls_no_tool_is_reported() {
    let (service, _) = fake(Script::new().reply("No.")).await;
    let shown = stdout(&mut example_on("conformance", &service)).await;
    assert_mentions(
        shown,
        &["a task ended with no call", "was not called", "`cost.total`\n    absent"],
    );
}

#[tokio::test]
async fn a_failure_midway_leaves_no_task_behind() {
    let service = with_a_foreign_task(obedient()).await;
    service.inject(Route::SubmitToolResults, repeat(Fault::LostRequest));
    failure(&mut example_on("conformance", &service)).await;
    assert_only_the_foreign_task_is_active(&service);
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_leaves_no_task_behind() {
    let service = with_a_foreign_task(endless()).await;
    let is_waiting = || service.tasks().len() == 3;
    crate::support::example::interrupt_when(&mut example_on("conformance", &service), is_waiting)
        .await;
    assert_only_the_foreign_task_is_active(&service);
}

#[tokio::test]
async fn neither_the_token_nor_another_tasks_content_is_printed() {
    let echo = ResponseTemplate::new(400).set_body_string(format!("{} {TOKEN}", "x".repeat(395)));
    let (server, _) = answering(echo).await;
    let list = json_reply(200, &json!({ "data": [{ "text": "private" }] }));
    Mock::given(path("/api/tasks"))
        .respond_with(
            list.insert_header("x-ratelimit-key", TOKEN).insert_header("request-id", "17"),
        )
        .up_to_n_times(1)
        .mount(&server)
        .await;
    let mut command = example("conformance");
    command
        .env("AIST_BASE_URL", server.uri())
        .env("AIST_TOKEN", TOKEN)
        .env("AIST_ASSISTANT_ID", "1");

    let output = command.output().await.unwrap();
    let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_mentions(
        &shown,
        &[r#"{"data": [{"text": string}]}"#, "x-ratelimit-key", r#"["request-id"]"#, "HTTP 400"],
    );
    assert!(!shown.contains(&TOKEN[..4]) && !shown.contains("private"), "{shown}");
}
