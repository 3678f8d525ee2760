//! Background jobs: real child processes.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;
use tokio::process::{Child, Command};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Running,
    Completed,
    Failed,
    Stopped,
}

pub(crate) struct Job {
    pub(crate) id: String,
    pub(crate) subject: String,
    pub(crate) command: String,
    pub(crate) owner: Option<String>,
    pub(crate) blocked_by: Vec<String>,
    pub(crate) process: Child,
    was_stopped: bool,
}

impl Job {
    pub(crate) fn start(
        id: &str,
        subject: &str,
        program: &str,
        arguments: &[&str],
    ) -> io::Result<Self> {
        Ok(Self {
            id: id.into(),
            subject: subject.into(),
            command: [&[program], arguments].concat().join(" "),
            owner: None,
            blocked_by: Vec::new(),
            process: Command::new(program).args(arguments).kill_on_drop(true).spawn()?,
            was_stopped: false,
        })
    }

    pub(crate) fn owned_by(mut self, member: &str) -> Self {
        self.owner = Some(member.into());
        self
    }

    pub(crate) fn after(mut self, ids: &[&str]) -> Self {
        self.blocked_by = ids.iter().map(ToString::to_string).collect();
        self
    }

    pub(crate) fn status(&mut self) -> io::Result<Status> {
        Ok(match self.process.try_wait()? {
            None => Status::Running,
            Some(_) if self.was_stopped => Status::Stopped,
            Some(exit) if exit.success() => Status::Completed,
            Some(_) => Status::Failed,
        })
    }

    /// Returns only when the process has ended.
    pub(crate) async fn stop(&mut self) -> io::Result<()> {
        self.was_stopped = true;
        self.process.start_kill()?;
        self.process.wait().await.map(drop)
    }
}
