//! `run_typed` asks for a type, and asks again without repeating a side effect.

use std::time::Duration;

use aist_client::testing::{Fault, Route, Script};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
struct Review {
    /// Whether to merge.
    approved: bool,
}

/// Calls `work` in every task, and answers well once it has this many earlier turns.
fn right_after(turns: usize) -> Script {
    Script::new().call("work", json!({})).reply_with(move |task| {
        if task.request.turns.len() < turns { r#"{"ok": 1}"# } else { r#"{"approved": true}"# }
            .into()
    })
}

#[tokio::test]
async fn the_schema_is_asked_for_and_a_fitting_answer_takes_one_task() {
    let (service, client) = fake(right_after(0)).await;
    let answer = client.run_typed::<Review>(request(), options().tools([work_tool().0])).await;
    assert!(answer.unwrap().value.approved);
    assert_eq!(statuses(&service), ["completed"]);
    assert_mentions(service.tasks()[0].question(), &["Hello", "JSON", "Whether to merge."]);
}

#[tokio::test]
async fn the_second_turn_has_the_first_and_the_parse_error_and_runs_no_tool() {
    let (service, client) = fake(right_after(1)).await;
    let (tool, runs) = work_tool();
    let options = options().tools([tool]).on_missing_tool(|_| async { "ran" });
    let answer = client.run_typed::<Review>(request(), options).await.unwrap();

    let second = service.tasks().remove(1);
    assert_eq!((answer.task.uuid, runs.entries().len()), (second.uuid.clone(), 1));
    assert_mentions(second.question(), &["missing field `approved`"]);
    assert_mentions(json!(second.request.turns), &["Hello", "ok"]);
    assert!(second.request.client_tools.is_empty());
    assert_eq!(second.outputs()[0].reason(), Some("unknown_tool"));
}

#[tokio::test]
async fn the_final_error_holds_the_cause_and_the_last_task() {
    for retries in [0, 2] {
        let (service, client) = fake(right_after(9)).await;
        let options = options().tools([work_tool().0]).answer_retries(retries);
        let error = client.run_typed::<Review>(request(), options).await.unwrap_err();
        assert_kind!(error, InvalidAnswer { .. });
        assert_eq!(service.tasks().len(), retries as usize + 1);
        assert_eq!(error.last_task().unwrap().uuid, service.tasks().pop().unwrap().uuid);
        assert_mentions(with_causes(error), &["missing field `approved`"]);
    }
}

#[tokio::test]
async fn a_failed_task_is_not_asked_again() {
    let (service, client) = fake(Script::new().fail("out of credit")).await;
    let error = client.run_typed::<Review>(request(), options()).await.unwrap_err();
    assert_kind!(error, TaskFailed { .. });
    assert_eq!(statuses(&service), ["failed"]);
}

#[tokio::test]
async fn a_refused_second_turn_does_not_pass_for_a_run_that_did_nothing() {
    let (service, client) = fake(Script::new().reply("No.")).await;
    service.inject(Route::CreateTask, [Fault::None, Fault::Status(402)]);
    let error = client.run_typed::<Review>(request(), options()).await.unwrap_err();
    assert_eq!((error.status(), error.may_have_created_task()), (Some(402), true));
    assert_eq!(error.last_task().unwrap().text(), "No.");
}

#[tokio::test]
async fn one_timeout_covers_all_tries() {
    let (_service, client) = fake(Script::new().think(5 * TICK).reply("No.")).await;
    let options = options().answer_retries(100).timeout(Duration::from_secs(1));
    assert_kind!(client.run_typed::<Review>(request(), options).await.unwrap_err(), Timeout { .. });
}

#[tokio::test]
async fn a_respelled_key_is_its_field_even_where_serde_hides_the_fields() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Paper {
        Invoice { due_date: Option<String> },
    }
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Filed {
        #[serde(flatten)]
        paper: Paper,
    }
    let answer = r#"{"kind": "Invoice", "dueDate": "2027-01-05", "by": "me"}"#;
    let (_service, client) = fake(Script::new().reply(answer)).await;
    let Paper::Invoice { due_date } =
        client.run_typed::<Filed>(request(), options()).await.unwrap().value.paper;
    assert_eq!(due_date.as_deref(), Some("2027-01-05"));
}

#[tokio::test]
async fn a_null_for_a_field_with_a_default_is_taken_as_left_out_at_any_depth() {
    #[derive(Debug, Default, Deserialize, JsonSchema, PartialEq)]
    struct Section {
        number: u32,
        #[serde(default)]
        tags: Vec<String>,
        #[serde(default)]
        parts: Vec<Section>,
    }
    let answer = r#"{"number": 0, "tags": null, "parts": [{"number": 0, "parts": null}]}"#;
    let (service, client) = fake(Script::new().reply(answer)).await;
    let value = client.run_typed::<Section>(request(), options()).await.unwrap().value;
    assert_eq!(value, Section { parts: vec![Section::default()], ..Section::default() });
    assert_eq!(service.tasks().len(), 1);

    let (_service, client) = fake(Script::new().reply(r#"{"number": null}"#)).await;
    let error = client.run_typed::<Section>(request(), options()).await.unwrap_err();
    assert_kind!(error, InvalidAnswer { .. });
}
