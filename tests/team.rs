//! Each behaviour of the `team` example's tools, called alone.
#![cfg(unix)]

#[path = "../examples/team/jobs.rs"]
mod jobs;
#[path = "../examples/team/roster.rs"]
mod roster;
#[path = "../examples/team/tools.rs"]
mod tools;
#[path = "../examples/team/workspace.rs"]
mod workspace;

use std::fs;
use std::path::PathBuf;

use aist_client::{Result, ToolContext, ToolOutput};
use serde_json::{Value, json};
use tempfile::TempDir;

use workspace::{Shared, Workspace};

struct Team {
    parent: TempDir,
    workspace: Shared,
}

impl Team {
    async fn busy() -> Self {
        let parent = tempfile::tempdir().unwrap();
        Self { workspace: Workspace::busy(parent.path()).await.unwrap(), parent }
    }

    fn folder(&self) -> PathBuf {
        self.parent.path().join("release")
    }

    async fn try_call(&self, name: &str, arguments: Value) -> Result<ToolOutput> {
        let tool = tools::all().into_iter().find(|tool| tool.definition().name() == name).unwrap();
        tool.call(arguments, ToolContext::new().with_state(self.workspace.clone())).await
    }

    async fn call(&self, name: &str, arguments: Value) -> ToolOutput {
        self.try_call(name, arguments).await.unwrap()
    }

    async fn json(&self, name: &str, arguments: Value) -> Value {
        serde_json::from_str(self.call(name, arguments).await.text()).unwrap()
    }
}

#[tokio::test]
async fn task_list_takes_a_strictly_empty_object() {
    let strict = json!({ "type": "object", "properties": {}, "additionalProperties": false });
    assert_eq!(tools::all()[0].definition().input_schema(), Some(&strict));
    let output = Team::busy().await.call("task_list", json!({ "all": true })).await;
    assert_eq!(output.reason(), Some("invalid_arguments"));
}

#[tokio::test]
async fn task_list_leaves_out_absent_owners_and_finished_blockers() {
    let team = Team::busy().await;
    let expected = json!({ "tasks": [
        { "id": "1", "subject": "Fetch the sources", "status": "completed", "blockedBy": [] },
        { "id": "2", "subject": "Build", "status": "running", "owner": "builder", "blockedBy": [] },
        { "id": "3", "subject": "Test", "status": "running", "owner": "tester", "blockedBy": ["2"] },
    ] });
    assert_eq!(team.json("task_list", json!({})).await, expected);

    team.json("task_stop", json!({ "task_id": "2" })).await;
    let tasks = &team.json("task_list", json!({})).await["tasks"];
    assert_eq!((&tasks[1]["status"], &tasks[2]["blockedBy"]), (&json!("stopped"), &json!([])));
}

#[tokio::test]
async fn task_stop_ends_the_job_that_task_id_or_else_shell_id_names() {
    for arguments in [
        json!({ "task_id": "2" }),
        json!({ "shell_id": "2", "task_id": null }),
        json!({ "task_id": "2", "shell_id": "3" }),
    ] {
        let team = Team::busy().await;
        let receipt = json!({ "message": "stopped task 2", "task_id": "2", "task_type": "process", "command": "sleep 600" });
        assert_eq!(team.json("task_stop", arguments).await, receipt);
        // A child has no process id once it has been waited for.
        let jobs = &team.workspace.lock().await.jobs;
        assert_eq!([1, 2].map(|index| jobs[index].process.id().is_some()), [false, true]);
    }
}

#[tokio::test]
async fn task_stop_gives_a_tool_error_for_no_id_an_unknown_job_or_a_finished_one() {
    let team = Team::busy().await;
    for (arguments, reason) in [
        (json!({}), "invalid_arguments"),
        (json!({ "task_id": "9" }), "not_found"),
        (json!({ "task_id": "1" }), "not_running"),
    ] {
        assert_eq!(team.call("task_stop", arguments).await.reason(), Some(reason));
    }
}

#[tokio::test]
async fn team_delete_is_refused_until_only_the_lead_is_active() {
    let team = Team::busy().await;
    for (active, job) in [("builder, tester", "2"), ("tester", "3")] {
        let message = format!("still active: {active}; stop their tasks first");
        assert_eq!(
            team.call("team_delete", json!({})).await,
            ToolOutput::error(message).with_reason("refused")
        );
        assert!(team.folder().exists());
        team.json("task_stop", json!({ "task_id": job })).await;
    }
    assert!(!team.call("team_delete", json!({})).await.is_error());
    assert!(!team.folder().exists());
    assert_eq!(team.workspace.lock().await.team, None);
    assert_eq!(team.call("team_delete", json!({})).await.reason(), Some("not_found"));
}

#[tokio::test]
async fn team_delete_removes_nothing_if_the_roster_is_unreadable() {
    let team = Team::busy().await;
    fs::write(team.folder().join("roster.json"), "{").unwrap();
    team.try_call("team_delete", json!({})).await.unwrap_err();
    assert!(team.folder().exists());
}
