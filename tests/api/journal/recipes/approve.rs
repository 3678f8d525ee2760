use aist_client::{Client, Result, RunOptions, Task, TaskRequest, Turn, text_input};

/// `id` is from `journal.deferred_calls()`, and `turns` is the conversation so far.
async fn approve(client: &Client, options: RunOptions, id: &str, turns: Vec<Turn>) -> Result<Task> {
    let output = client.approve_call(id, options.clone()).await?;
    let news = text_input(format!("Approved and done: {}", output.text()));
    client
        .run_task(TaskRequest::new(1, [news]).turns(turns), options.key(format!("after-{id}")))
        .await
}
