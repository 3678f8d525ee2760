//! A test's handle on the fake service.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::server::{Listener, Server};
use super::{FakeFile, FakeTask, Fault, Route, Script};
use crate::client::{Client, ClientBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::task::TaskStatus;

const WAIT_LIMIT: Duration = Duration::from_secs(30);

/// A fake AiST service on a loopback port of its own. It stops when dropped.
///
/// Needs the feature `testing`.
///
/// The [module's page](super) has an example, and lists which answers are guesses.
pub struct FakeService {
    server: Arc<Server>,
    listener: Listener,
}

impl FakeService {
    /// Starts a service whose assistant plays `script` for every task.
    ///
    /// # Panics
    ///
    /// In wiremock, if no loopback port can be bound.
    pub async fn start(script: Script) -> Self {
        let (server, listener) = Server::start(script).await;
        Self { server, listener }
    }

    /// The base URL.
    pub fn url(&self) -> String {
        self.listener.url.clone()
    }

    /// The token that the service accepts.
    pub fn token(&self) -> String {
        self.server.state().account.token.clone()
    }

    /// Accepts only `token` from now on, as when the old one has expired.
    pub fn set_token(&self, token: impl Into<String>) {
        self.server.state().account.token = token.into();
    }

    /// Gives the calls of [`Script::call`] ids that no other task has, such as `call-2-1`. By
    /// default they count from `call-1` in every task.
    pub fn use_unique_call_ids(&self) {
        self.server.state().account.has_unique_call_ids = true;
    }

    /// Makes the next requests to `route` go wrong, one fault each, after those already waiting.
    ///
    /// ```
    /// use aist_client::testing::{FakeService, Fault, Route, Script};
    ///
    /// # #[tokio::main] async fn main() {
    /// let service = FakeService::start(Script::new()).await;
    /// service.inject(Route::GetTask, [Fault::Status(502), Fault::None, Fault::StaleRead]);
    /// service.inject(Route::CancelTask, std::iter::repeat(Fault::LostRequest));
    /// # }
    /// ```
    pub fn inject<I>(&self, route: Route, faults: I)
    where
        I: IntoIterator<Item = Fault, IntoIter: Send + 'static>,
    {
        self.server.state().faults.add(route, faults.into_iter());
    }

    /// Drops the faults that are still waiting, on all routes.
    pub fn clear_faults(&self) {
        self.server.state().faults.clear();
    }

    /// Starts a client for this service.
    pub fn client_builder(&self) -> ClientBuilder {
        Client::builder(self.url(), self.token())
    }

    /// Every task so far, oldest first.
    pub fn tasks(&self) -> Vec<FakeTask> {
        let mut state = self.server.state();
        state.account.assistants().iter().map(|assistant| assistant.task.clone()).collect()
    }

    /// Every uploaded file so far, oldest first.
    pub fn uploads(&self) -> Vec<FakeFile> {
        self.server.state().account.uploads.clone()
    }

    /// How many requests have reached `route`, refused and lost ones included.
    pub fn request_count(&self, route: Route) -> usize {
        self.server.state().requests.get(&route).copied().unwrap_or(0)
    }

    /// Waits until the task at `index` of [`tasks`](Self::tasks) exists and has reached `status`.
    /// A status that it has already been through counts, so a test cannot miss one.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TaskFailed`] if the task ends without that status, and [`ErrorKind::Timeout`]
    /// after 30 s.
    pub async fn wait_for_status(&self, index: usize, status: TaskStatus) -> Result<FakeTask> {
        let mut last_status = None;
        let wait = async {
            loop {
                let changed = self.server.changed.notified();
                let mut next_step = None;
                if let Some(assistant) = self.server.state().account.assistants().get(index) {
                    if assistant.has_been(&status) {
                        return Ok(assistant.task.clone());
                    }
                    if assistant.task.status.is_terminal()
                        && let Ok(task) = serde_json::from_value(assistant.view(0))
                    {
                        return Err(Error::new(ErrorKind::TaskFailed { task }));
                    }
                    last_status = Some(assistant.task.status.clone());
                    next_step = assistant.time_to_next_step();
                }
                let _ = timeout(next_step.unwrap_or(WAIT_LIMIT), changed).await;
            }
        };
        let outcome = timeout(WAIT_LIMIT, wait).await;
        outcome.map_err(|_| {
            Error::new(ErrorKind::Timeout { limit: WAIT_LIMIT, last_status, last_failure: None })
        })?
    }
}

impl fmt::Debug for FakeService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeService").field("url", &self.url()).finish_non_exhaustive()
    }
}
