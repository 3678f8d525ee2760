//! The examples do what they say.

use aist_client::testing::Script;
use serde_json::json;

use crate::support::example::{example, example_on, failure, stdout};
use crate::support::*;

#[tokio::test]
async fn weather_uses_the_server_that_the_environment_names() {
    let (service, _) =
        fake(Script::new().call("get_weather", json!({ "city": "Omsk" })).reply("Warm.")).await;
    let shown = stdout(&mut example_on("weather", &service)).await;
    assert_mentions(
        shown,
        &["interrupted", "get_weather(Omsk)", r#"report: get_weather {"city":"Omsk"}"#, "Warm."],
    );
    assert_eq!(service.tasks()[0].request.assistant_id, 7);

    assert_mentions(
        failure(example_on("weather", &service).env("AIST_TOKEN", "old")).await,
        &["401", "expired"],
    );
    assert_mentions(
        failure(example_on("weather", &service).env_remove("AIST_TOKEN")).await,
        &["AIST_TOKEN is not set"],
    );
}

#[tokio::test]
async fn handler_map_answers_every_call() {
    assert_mentions(
        stdout(&mut example("handler_map")).await,
        &["shipped", "no order 7", "no tool call_courier"],
    );
}

#[tokio::test]
async fn multi_turn_continues_in_a_new_process() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("turns.json");
    stdout(example("multi_turn").arg(&file).arg("I like tea.")).await;
    assert_mentions(
        stdout(example("multi_turn").arg(&file).arg("Well?")).await,
        &["you said: I like tea."],
    );
}

#[tokio::test]
async fn batch_totals_the_cost() {
    assert_mentions(stdout(example("batch").arg("6")).await, &["6 of 6", "0.0750"]);
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_in_batch_leaves_no_task_behind() {
    use aist_client::testing::Route;

    use crate::support::example::interrupt_when;

    let (service, _) = fake(endless()).await;
    let is_busy = || service.request_count(Route::GetTask) >= 5;
    interrupt_when(&mut example_on("batch", &service), is_busy).await;
    assert_eq!(statuses(&service), ["canceled"; 5]);
}

#[cfg(unix)]
#[tokio::test]
async fn team_is_refused_then_stops_the_work_and_deletes() {
    let shown = stdout(&mut example("team")).await;
    let calls = shown.lines().filter_map(|line| line.strip_prefix("-> ")?.split(' ').next());
    let story = ["team_delete", "task_list", "task_stop", "task_stop", "team_delete"];
    assert_eq!(calls.collect::<Vec<_>>(), story);
    assert_mentions(shown, &["refused: still active: builder, tester", "folders left: 0"]);
}

#[tokio::test]
async fn chat_runs_on_its_scripted_server() {
    assert_mentions(stdout(&mut example("chat")).await, &["get_weather(Moscow)", "It is 21 °C"]);
    assert_mentions(failure(example("chat").env("CHAT_MODEL", "m")).await, &["CHAT_BASE_URL"]);
}

#[tokio::test]
async fn summarize_file_uploads_and_saves_the_attachment() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("мой отчёт.txt");
    std::fs::write(&file, "12345").unwrap();
    stdout(example("summarize_file").arg(&file).arg(folder.path())).await;
    let saved = std::fs::read_to_string(folder.path().join("attachment-1")).unwrap();
    assert_eq!(saved, "мой отчёт.txt has 5 bytes.");
}

#[tokio::test]
async fn a_proxy_in_the_environment_is_not_used_for_loopback() {
    let proxy = mock_server().await;
    stdout(example("handler_map").env("HTTP_PROXY", proxy.uri()).env_remove("NO_PROXY")).await;
    assert!(proxy.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn weather_asks_the_chat_model_that_the_environment_names() {
    use crate::support::chat::{asks, call, model, says, sent};

    let omsk = asks(&[call("c1", "get_weather", r#"{"city": "Omsk"}"#)]);
    let (server, _) = model([omsk, says("Mild, I think.")]).await;
    let mut command = example("weather");
    command.env("CHAT_BASE_URL", server.uri() + "/v1").env("CHAT_MODEL", "m");
    assert_mentions(stdout(&mut command).await, &["get_weather(Omsk)", "Mild, I think."]);
    assert_mentions(&sent(&server).await[1]["messages"][2], &["temperature_c"]);
}

#[tokio::test]
async fn desk_survives_its_kill_and_then_cancels_and_erases() {
    let shown = stdout(&mut example("desk")).await;
    assert_mentions(
        &shown,
        &[
            "as message 1.",
            "as message 2.",
            "is killed",
            "reconciled: the bank says Some",
            "ticket-2: Refunded.",
            "told of an approval",
            "ticket-4: stopped by `cancel_run`",
            "can still be approved: 0",
            "runs erased: 2",
            "tasks:        6",
            "repeated:     nothing",
        ],
    );
    assert_eq!(shown.matches("bank: refunded").count(), 2, "{shown}");
}

#[tokio::test]
#[ignore = "needs a server: set TEST_POSTGRES_URL"]
async fn workers_on_postgres_gets_each_job_twice_and_refunds_once() {
    let url = std::env::var("TEST_POSTGRES_URL").unwrap();
    assert_mentions(
        stdout(example("workers").env("DATABASE_URL", url)).await,
        &["6 jobs, 12 deliveries, 6 tasks, 6 refunds"],
    );
}
