//! The three-round run as a DBOS workflow of seven steps: the create with its polls, and for each
//! round the tool, and the submit with its polls.

use aist_client::{Client, Task, TaskStatus, ToolOutput, ToolResult};
use serde::{Deserialize, Serialize};

use crate::workload::{THREE_ROUNDS, TICK, Weather, forecast, request};

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Failure(String);

type Result<T> = dbos::Result<T, Failure>;

fn failure(error: impl ToString) -> dbos::Error<Failure> {
    dbos::Error::Application(Failure(error.to_string()))
}

pub(crate) async fn three_rounds(client: Client) -> Result<String> {
    let client = &client;
    let mut task = dbos::step("create", || async {
        let created = client.create_task(&request(&THREE_ROUNDS)).await.map_err(failure)?;
        poll(client, &created.uuid).await
    })
    .await?;
    while let Some(call) = task.pending_tool_calls.first() {
        let text: String = dbos::step("tool", || async {
            Weather::deserialize(&call.arguments).map(|weather| forecast(&weather)).map_err(failure)
        })
        .await?;
        let next = dbos::step("submit", || async {
            let results = [ToolResult::new(&call.id, ToolOutput::content(&text))];
            client.submit_tool_results(&task.uuid, results).await.map_err(failure)?;
            poll(client, &task.uuid).await
        })
        .await?;
        task = next;
    }
    Ok(task.text())
}

async fn poll(client: &Client, uuid: &str) -> Result<Task> {
    loop {
        tokio::time::sleep(TICK).await;
        let task = client.get_task(uuid).await.map_err(failure)?;
        if task.status.is_terminal() || task.status == TaskStatus::INTERRUPTED {
            return Ok(task);
        }
    }
}
