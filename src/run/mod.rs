//! `run_task`: create a task, poll it, answer its calls, and return it.

mod options;

use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::stop::Stop;
use crate::task::{Task, TaskRequest, TaskStatus};
pub use options::RunOptions;

impl Client {
    /// Creates a task, answers its tool calls, and returns it when it has ended.
    ///
    /// # Errors
    ///
    /// Whatever ended the run before the task did.
    pub async fn run_task(&self, mut request: TaskRequest, options: RunOptions) -> Result<Task> {
        options.tools.declare(&mut request.client_tools)?;
        let stop = Stop::new(options.cancellation_token.clone(), options.timeout);
        let uuid = stop.race(self.create_task(&request)).await?.uuid;
        let mut last_status = None;
        let cycle = async {
            let mut rounds = 0;
            loop {
                tokio::time::sleep(options.poll_interval).await;
                let task = self.get_task(&uuid).await?;
                last_status = Some(task.status.clone());
                if let Some(on_status) = &options.on_status {
                    on_status(&task);
                }
                if task.status.is_terminal() {
                    return Ok(task);
                }
                if task.status == TaskStatus::INTERRUPTED {
                    if rounds == options.max_rounds {
                        return Err(Error::new(ErrorKind::MaxRounds { limit: rounds }));
                    }
                    rounds += 1;
                    let results = options.tools.answer(&task.pending_tool_calls, &stop).await?;
                    self.submit_tool_results(&uuid, results).await?;
                }
            }
        };
        let outcome = stop.race(cycle).await;
        outcome.map_err(|error| error.with_last_status(last_status).about_task(&uuid))
    }
}
