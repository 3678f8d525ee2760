//! The coordinator's three tools.

use aist_client::{
    HandlerResult, IntoToolOutput, Json, Tool, ToolCall, ToolContext, ToolOutput, Verdict,
};
use schemars::{JsonSchema, schema_for};
use serde::{Deserialize, Serialize};

use super::jobs::Status;
use super::roster::Roster;
use super::workspace::Shared;

pub(crate) fn all() -> [Tool; 3] {
    [
        Tool::typed("task_list", "Lists the team's tasks.", task_list)
            .read_only()
            .output_schema(schema_for!(TaskList)),
        Tool::typed("task_stop", "Stops a running task.", task_stop)
            .output_schema(schema_for!(Receipt)),
        Tool::typed("team_delete", "Deletes the current team.", team_delete)
            .guard(nobody_is_active),
    ]
}

#[derive(Serialize, JsonSchema)]
struct TaskList {
    tasks: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: String,
    subject: String,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    blocked_by: Vec<String>,
}

async fn task_list((): (), context: ToolContext) -> HandlerResult<Json<TaskList>> {
    let mut workspace = context.state::<Shared>()?.lock().await;
    let finished = workspace.finished_ids()?;
    let mut tasks = Vec::new();
    for job in &mut workspace.jobs {
        tasks.push(Listed {
            id: job.id.clone(),
            subject: job.subject.clone(),
            status: job.status()?,
            owner: job.owner.clone(),
            blocked_by: job
                .blocked_by
                .iter()
                .filter(|id| !finished.contains(*id))
                .cloned()
                .collect(),
        });
    }
    Ok(Json(TaskList { tasks }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// The task to stop.
    task_id: Option<String>,
    /// An older name for `task_id`.
    shell_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    message: String,
    task_id: String,
    task_type: &'static str,
    command: String,
}

async fn task_stop(args: Stop, context: ToolContext) -> HandlerResult<ToolOutput> {
    let Some(id) = args.task_id.or(args.shell_id) else {
        return Ok(ToolOutput::error("give `task_id`").with_reason("invalid_arguments"));
    };
    let mut workspace = context.state::<Shared>()?.lock().await;
    let Some(job) = workspace.jobs.iter_mut().find(|job| job.id == id) else {
        return Ok(ToolOutput::error(format!("there is no task {id}")).with_reason("not_found"));
    };
    if job.status()? != Status::Running {
        return Ok(
            ToolOutput::error(format!("task {id} has already ended")).with_reason("not_running")
        );
    }
    job.stop().await?;
    let command = job.command.clone();
    if let Some(owner) = job.owner.clone() {
        workspace.release(&owner).await?;
    }
    Json(Receipt {
        message: format!("stopped task {id}"),
        task_id: id,
        task_type: "process",
        command,
    })
    .into_tool_output()
}

async fn nobody_is_active(_: ToolCall, context: ToolContext) -> HandlerResult<Verdict> {
    let Some(folder) = &context.state::<Shared>()?.lock().await.team else {
        return Ok(Verdict::allow());
    };
    Ok(match Roster::read(folder).await?.active_besides_lead().as_slice() {
        [] => Verdict::allow(),
        names => {
            Verdict::refuse(format!("still active: {}; stop their tasks first", names.join(", ")))
        }
    })
}

async fn team_delete((): (), context: ToolContext) -> HandlerResult<ToolOutput> {
    let mut workspace = context.state::<Shared>()?.lock().await;
    let Some(folder) = &workspace.team else {
        return Ok(ToolOutput::error("there is no current team").with_reason("not_found"));
    };
    tokio::fs::remove_dir_all(folder).await?;
    workspace.team = None;
    workspace.jobs.clear();
    Ok(ToolOutput::content("the team is deleted"))
}
