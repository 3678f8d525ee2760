//! The tasks that the probes create, so that each is canceled and no other is.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use aist_client::{CancellationToken, Client, Task};
use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::wire::{Reply, Wire};

pub(crate) const CANCEL_REASON: &str = "conformance check";
pub(crate) const WAIT_LIMIT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(1500);

pub(crate) struct OwnTasks<'a> {
    wire: &'a Wire,
    pub(crate) client: &'a Client,
    interrupt: &'a CancellationToken,
    open: Option<String>,
    pub(crate) statuses_seen: BTreeSet<String>,
}

/// One read of a task.
pub(crate) struct Reading {
    pub(crate) task: Task,
    /// Before the crate has evened anything out.
    pub(crate) json: Value,
}

impl<'a> OwnTasks<'a> {
    pub(crate) fn new(
        wire: &'a Wire,
        client: &'a Client,
        interrupt: &'a CancellationToken,
    ) -> Self {
        Self { wire, client, interrupt, open: None, statuses_seen: BTreeSet::new() }
    }

    /// Cancels the last task first. Returns the reply, and the uuid if there is a new task.
    pub(crate) async fn create(&mut self, body: &Value) -> anyhow::Result<(Reply, Option<String>)> {
        self.cancel_open().await?;
        ensure!(!self.interrupt.is_cancelled(), "stopped by Ctrl-C");
        let reply = self.wire.post(&[], body).await.context("a task may have been created")?;
        ensure!(!reply.status.is_server_error(), "a task may have been created: {reply}");
        if reply.status.is_success() {
            let uuid = reply.json().ok().and_then(|task| Some(task["uuid"].as_str()?.to_owned()));
            self.open = Some(uuid.with_context(|| format!("a task has no uuid: {reply}"))?);
        }
        Ok((reply, self.open.clone()))
    }

    pub(crate) async fn read(&mut self, uuid: &str) -> anyhow::Result<Reading> {
        let json = self.wire.read(uuid).await?.json().context("a task cannot be read")?;
        let task = Task::deserialize(&json).context("the crate cannot read this server's task")?;
        self.statuses_seen.insert(task.status.to_string());
        Ok(Reading { task, json })
    }

    /// Polls until the task has ended or `is_ready`.
    pub(crate) async fn wait(
        &mut self,
        uuid: &str,
        is_ready: impl Fn(&Task) -> bool,
    ) -> anyhow::Result<Reading> {
        let started = Instant::now();
        loop {
            let reading = self.read(uuid).await?;
            if reading.task.status.is_terminal() || is_ready(&reading.task) {
                return Ok(reading);
            }
            let status = reading.task.status;
            ensure!(started.elapsed() < WAIT_LIMIT, "a task is {status:?} after {WAIT_LIMIT:?}");
            let pause = self.interrupt.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL));
            pause.await.context("stopped by Ctrl-C")?;
        }
    }

    pub(crate) async fn cancel_open(&mut self) -> anyhow::Result<()> {
        let Some(uuid) = self.open.take() else {
            return Ok(());
        };
        let Err(refusal) = self.client.cancel_task(&uuid, CANCEL_REASON).await else {
            return Ok(());
        };
        match self.client.get_task(&uuid).await {
            Ok(task) if task.status.is_terminal() => Ok(()),
            _ => Err(refusal).context(format!("task {uuid} may still hold a slot; cancel it")),
        }
    }
}
