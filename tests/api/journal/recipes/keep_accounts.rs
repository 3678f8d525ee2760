use aist_client::{Client, Error, Result, RunOptions, Task, TaskRequest, Turn, text_input};

#[derive(Default)]
struct Chat {
    history: Vec<Turn>,
    spent: f64,
    /// The idempotency keys that a person must look up.
    to_check: Vec<String>,
}

async fn ask(
    client: &Client,
    options: RunOptions,
    chat: &mut Chat,
    question: &str,
) -> Result<String> {
    let request = TaskRequest::new(1, [text_input(question)]).turns(chat.history.clone());
    let outcome = client.run_task(request, options).await;

    let report = outcome.as_ref().map_or_else(Error::report, Task::report);
    chat.history.extend_from_slice(report.turns());
    chat.spent += report.cost().unwrap_or_default();
    chat.to_check.extend(report.calls_in_doubt().map(|call| call.idempotency_key.clone()));
    Ok(outcome?.error_for_status()?.text())
}
