//! A run's responsibility for its task, which outlives the run if it is dropped.

use std::mem;
use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::cleanup::{Hold, Report, clean_up, reason_for};
use super::{RunOptions, detached};
use crate::client::{Client, Slot};
use crate::error::{Cleanup, Error, ErrorKind, Result};
use crate::http::Request;
use crate::task::TaskStatus;

/// Cancels the task when dropped, unless the task has ended or is to be kept.
pub(super) struct Lease {
    client: Client,
    hold: Hold,
    slot: Option<Slot>,
    keep: bool,
    /// Stops the create from being retried.
    halt: CancellationToken,
    /// Taken now, because a drop can happen outside any runtime.
    runtime: Handle,
}

impl Lease {
    pub(super) fn new(client: &Client, slot: Option<Slot>, options: &RunOptions) -> Result<Self> {
        let runtime = Handle::try_current().map_err(|error| {
            Error::invalid_input("a run must be awaited in a tokio runtime").caused_by(error)
        })?;
        let halt = options.detach_token.as_ref().map(CancellationToken::child_token);
        Ok(Self {
            client: client.clone(),
            hold: Hold::Nothing,
            slot,
            keep: options.keep_task_on_error,
            halt: halt.unwrap_or_default(),
            runtime,
        })
    }

    /// The lease owns the request, so that it goes on if this future is dropped.
    pub(super) async fn create(&mut self, request: Request) -> Result<String> {
        /// No more than is needed, so that a misshapen reply still gives something to cancel.
        #[derive(Deserialize)]
        #[serde(expecting = "a task")]
        struct Created {
            uuid: String,
        }
        let (client, request) = (self.client.clone(), request.halted_by(self.halt.clone()));
        self.hold = Hold::Creating(Box::pin(async move {
            client.create(&request).await.map(|created: Created| created.uuid)
        }));
        match self.hold.finish_create().await {
            // While the run goes on, only the detach token halts a create.
            Err(error) if matches!(error.kind(), ErrorKind::Cancelled { .. }) => Err(detached()),
            outcome => outcome.map(|()| self.hold.uuid().unwrap_or_default().into()),
        }
    }

    /// Names a task that exists already. It is not this run's to cancel until it has been read.
    pub(super) fn adopt(&mut self, uuid: &str) {
        self.hold = Hold::Unread(uuid.into());
    }

    pub(super) fn is_unread(&self) -> bool {
        matches!(self.hold, Hold::Unread(_))
    }

    pub(super) fn saw(&mut self, status: &TaskStatus) {
        if status.is_terminal() {
            self.hold = Hold::Nothing;
        } else if let Hold::Unread(uuid) = &mut self.hold {
            self.hold = Hold::Active(mem::take(uuid));
        }
    }

    /// Cleans up after `error`, waits for that at most `limit`, and adds to the error how it went.
    pub(super) async fn end_early(mut self, error: Error, limit: Duration) -> Error {
        self.keep |= matches!(error.kind(), ErrorKind::Detached { .. });
        self.halt.cancel();
        // A halted create with no attempt in flight ends at once, and then there is no task.
        let _ = self.hold.finish_create().now_or_never();
        let mut reports = self.release(reason_for(&error));
        let _ = timeout(limit, reports.wait_for(|report| report.cleanup != Cleanup::Pending)).await;
        reports.borrow().add_to(error)
    }

    fn release(&mut self, reason: &'static str) -> watch::Receiver<Report> {
        let (hold, slot) = (mem::replace(&mut self.hold, Hold::Nothing), self.slot.take());
        let report = hold.report(self.keep);
        let (progress, reports) = watch::channel(report.clone());
        if report.cleanup == Cleanup::Pending {
            let client = self.client.clone();
            let work = async move {
                let report = clean_up(&client, hold, reason, &progress).await;
                drop(slot);
                progress.send_replace(report);
            };
            self.client.cleanups().spawn_on(work.in_current_span(), &self.runtime);
        } else if report.cleanup != Cleanup::NotNeeded {
            report.announce(&self.client, None);
        }
        reports
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !matches!(self.hold, Hold::Nothing) {
            self.halt.cancel();
            self.release("the client dropped the run");
        }
    }
}
