use aist_client::journal::{DeferredCall, Journal};
use aist_client::{Client, Result, RunOptions, Task, TaskRequest, Turn, text_input};

/// `call` is from `journal.deferred_calls()`, and `turns` is the conversation so far.
async fn approve(
    client: &Client,
    journal: &Journal,
    options: RunOptions,
    call: &DeferredCall,
    turns: Vec<Turn>,
) -> Result<Task> {
    let output = client.approve_call(&call.id, options.clone()).await?;
    let outcome = if output.is_error() { "but it ended in an error" } else { "and done" };
    let news = text_input(format!("Approved, {outcome}: {}", output.text()));
    // This starts with the key of the call's run, so erasing the customer erases the news too.
    let key = format!("{}/approved-{}", call.key.as_deref().unwrap_or_default(), call.id);
    let request = TaskRequest::new(1, [news]).turns(turns);
    match client.run_task(request, options.clone().key(&key)).await {
        // An earlier try has made the task, with the turns of that time.
        Err(error) if error.is_key_conflict() => {
            let uuid = journal.find_runs(&key).await?.pop().and_then(|run| run.task_uuid);
            client.resume_task(uuid.ok_or(error)?, options).await
        }
        outcome => outcome,
    }
}
