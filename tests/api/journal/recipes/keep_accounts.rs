use aist_client::{Client, Error, Item, ReportedCall, Result, RunOptions, Task, TaskRequest};
use aist_client::{ToolOutcome, ToolOutput, Turn, text_input};

#[derive(Default)]
struct Chat {
    history: Vec<Turn>,
    /// What the model has done that is in no turn yet.
    notes: Vec<Item>,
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
    let input = chat.notes.iter().cloned().chain([text_input(question)]);
    let request = TaskRequest::new(1, input).turns(chat.history.clone());
    let outcome = client.run_task(request, options).await;

    let report = outcome.as_ref().map_or_else(Error::report, Task::report);
    chat.spent += report.cost().unwrap_or_default();
    chat.to_check.extend(report.calls_in_doubt().map(|call| call.idempotency_key.clone()));
    if report.turns().is_empty() {
        chat.notes.extend(report.calls().iter().map(note));
    } else {
        chat.history.extend_from_slice(report.turns());
        chat.notes.clear();
    }

    // A run that was stopped can still have its answer.
    let task = outcome.or_else(|error| error.last_task().cloned().ok_or(error))?;
    Ok(task.error_for_status()?.text())
}

fn note(call: &ReportedCall) -> Item {
    let outcome = match call.outcome {
        _ if call.is_in_doubt => "it may have had its effect",
        ToolOutcome::Content => "it succeeded",
        other => other.as_str(),
    };
    let ReportedCall { tool, arguments, output, .. } = call;
    let result = output.as_ref().map_or("none", ToolOutput::text);
    text_input(format!("Earlier you called {tool} with {arguments}: {outcome}. Result: {result}"))
}
