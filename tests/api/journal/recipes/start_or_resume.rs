use aist_client::{Client, Error, ReportedCall, Result, RunOptions, Task, TaskRequest};
use std::path::PathBuf;

/// Remove `file` once this returns anything but an error whose clean-up is `Kept`.
async fn start_or_resume(
    client: &Client,
    request: TaskRequest,
    options: RunOptions,
    file: PathBuf,
    alert: impl Fn(&ReportedCall),
) -> Result<Task> {
    let outcome = if let Ok(uuid) = tokio::fs::read_to_string(&file).await {
        client.resume_task(uuid, options).await
    } else {
        let options = options.on_created(move |uuid| {
            let file = file.clone();
            async move { Ok(tokio::fs::write(file, uuid).await?) }
        });
        client.run_task(request, options).await
    };
    // After `Detached` too, since the next process will know nothing of these calls.
    outcome.as_ref().map_or_else(Error::report, Task::report).calls_in_doubt().for_each(alert);
    outcome
}
