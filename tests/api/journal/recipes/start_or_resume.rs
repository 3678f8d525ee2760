use aist_client::{Client, Result, RunOptions, Task, TaskRequest};
use std::path::PathBuf;

/// Remove `file` once this returns anything but an error whose clean-up is `Kept`.
async fn start_or_resume(
    client: &Client,
    request: TaskRequest,
    options: RunOptions,
    file: PathBuf,
) -> Result<Task> {
    if let Ok(uuid) = tokio::fs::read_to_string(&file).await {
        return client.resume_task(uuid, options).await;
    }
    let options = options.on_created(move |uuid| {
        let file = file.clone();
        async move { Ok(tokio::fs::write(file, uuid).await?) }
    });
    client.run_task(request, options).await
}
