use aist_client::journal::DeferredCall;
use aist_client::{Client, Result, RunOptions, Task, TaskRequest, Turn, text_input};

/// `call` is from `journal.deferred_calls()`, and `turns` is the conversation that asked for it.
async fn approve(
    client: &Client,
    with_tools: RunOptions,
    call: &DeferredCall,
    turns: Vec<Turn>,
) -> Result<Task> {
    // An output is final. While the call is in doubt this fails, and the model is told nothing.
    let output = client.approve_call(&call.id, with_tools).await?;
    let outcome = if output.is_error() { "but it ended in an error" } else { "and done" };
    let news = text_input(format!("Approved, {outcome}: {}", output.text()));
    // This starts with the key of the call's run, so erasing the customer erases the news too.
    let key = format!("{}/approved-{}", call.key.as_deref().unwrap_or_default(), call.id);
    // With no tools, the model cannot make the call again.
    let no_tools = RunOptions::new().key(key).report_faults_to_model(true);
    client.run_task(TaskRequest::new(1, [news]).turns(turns), no_tools).await
}
