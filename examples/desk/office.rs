//! The back office. This is all the glue that it needs, on any number of replicas.
//!
//! Message `n` of a ticket has the key `<customer>/<ticket>/<n>`, so the journal is the conversation.

use std::time::Duration;

use aist_client::journal::{DeferredState, Journal};
use aist_client::{Client, Result, RunOptions, Task, TaskRequest, Turn, text_input};
use tokio::time::sleep;

pub(crate) struct Office {
    pub(crate) client: Client,
    pub(crate) journal: Journal,
    pub(crate) options: RunOptions,
}

impl Office {
    pub(crate) async fn answer(&self, ticket: &str, message: &str) -> Result<Task> {
        self.send(ticket, message, &self.options).await
    }

    /// Takes the ticket's first free key. A message that is delivered again finds its own key, and one
    /// that loses a key to another message goes on after that one.
    async fn send(&self, ticket: &str, message: &str, options: &RunOptions) -> Result<Task> {
        let mut turns = Vec::new();
        let mut place = 0;
        loop {
            let key = format!("{ticket}/{place}");
            let options = options.clone().key(&key);
            let request = TaskRequest::new(1, [text_input(message)]).turns(turns.clone());
            match self.client.run_task(request, options).await {
                Err(error) if error.is_key_conflict() => turns.extend(self.turn_of(&key).await?),
                outcome => return outcome,
            }
            place += 1;
        }
    }

    /// Waits for another message's run to end. Its own job finishes it if its worker has died.
    async fn turn_of(&self, key: &str) -> Result<Option<Turn>> {
        loop {
            match self.journal.find_runs(key).await?.pop() {
                Some(run) if run.ended_at.is_none() => sleep(Duration::from_millis(50)).await,
                run => return Ok(run.and_then(|run| run.task?.turn)),
            }
        }
    }

    /// Tells each ticket of its approved calls. After a crash, those that were told are replays.
    pub(crate) async fn tell_of_approvals(&self) -> Result<Vec<Task>> {
        // With no tools, the model cannot make the call again.
        let no_tools = RunOptions::new().report_faults_to_model(true);
        let finished = Some(DeferredState::Finished);
        let mut replies = Vec::new();
        for call in self.journal.list_deferred_calls(finished, None, 1000).await?.calls {
            let ticket = call.key.as_deref().and_then(|key| key.rsplit_once('/'));
            if let (Some((ticket, _)), Some(output)) = (ticket, call.output) {
                let news = if output.is_error() { "Approved, but not done" } else { "Approved" };
                replies.push(
                    self.send(ticket, &format!("{news}: {}", output.text()), &no_tools).await?,
                );
            }
        }
        Ok(replies)
    }

    /// Cancels each message so far and the key of the next, which closes the ticket.
    pub(crate) async fn cancel(&self, ticket: &str) -> Result<()> {
        let next = self.client.cancel_runs(format!("{ticket}/")).await?.len();
        self.client.cancel_run(format!("{ticket}/{next}")).await?;
        Ok(())
    }
}
