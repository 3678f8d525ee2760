//! Starts the server in `raw_server/`, over either transport, and counts its effects.

use std::process::{Command, Stdio};

use aist_client::mcp::{McpServer, McpServerBuilder};
use aist_client::{Result, Tool, ToolContext, ToolOutput};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;
use tokio::time::timeout;

use super::named;
use crate::support::TICK;
use crate::support::example::example;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transport {
    Stdio,
    Http,
}

pub(super) const TRANSPORTS: [Transport; 2] = [Transport::Stdio, Transport::Http];

pub(super) struct RawServer {
    quirk: &'static str,
    effects: NamedTempFile,
    port: String,
    http_process: Option<Child>,
}

impl RawServer {
    pub(super) fn new(quirk: &'static str) -> Self {
        Self { quirk, effects: NamedTempFile::new().unwrap(), port: "0".into(), http_process: None }
    }

    pub(super) fn command(&self) -> Command {
        let mut command = example("test_raw_mcp_server").into_std();
        command.env("QUIRK", self.quirk).env("EFFECTS", self.effects.path());
        command
    }

    /// Starts the server, or starts it anew on the same port. Returns its origin.
    pub(super) async fn listen(&mut self) -> String {
        self.stop_listening().await;
        let mut command = tokio::process::Command::from(self.command());
        command.arg(&self.port).stdout(Stdio::piped()).kill_on_drop(true);
        let output = self.http_process.insert(command.spawn().unwrap()).stdout.take().unwrap();
        self.port = BufReader::new(output).lines().next_line().await.unwrap().unwrap();
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(super) async fn stop_listening(&mut self) {
        if let Some(mut process) = self.http_process.take() {
            process.kill().await.unwrap();
        }
    }

    pub(super) async fn open(
        &mut self,
        transport: Transport,
        builder: McpServerBuilder,
    ) -> McpServer {
        match transport {
            Transport::Stdio => builder.spawn(self.command()).await.unwrap(),
            Transport::Http => builder.connect(self.listen().await + "/mcp/").await.unwrap(),
        }
    }

    pub(super) async fn tool(&mut self, transport: Transport) -> Tool {
        act_tool(&self.open(transport, McpServer::builder()).await).await
    }

    /// For each call that has run, the id of the process that ran it.
    pub(super) fn effects(&self) -> Vec<String> {
        std::fs::read_to_string(self.effects.path()).unwrap().lines().map(Into::into).collect()
    }
}

pub(super) async fn act_tool(server: &McpServer) -> Tool {
    named(&server.tools().await.unwrap(), "act").clone()
}

pub(super) async fn act(tool: &Tool, then: &str) -> Result<ToolOutput> {
    let call = tool.call(json!({ "then": then }), ToolContext::new());
    timeout(3000 * TICK, call).await.expect("the call hangs")
}

/// A process that has ended and waits to be reaped does not count.
#[cfg(unix)]
pub(super) fn is_alive(pid: &str) -> bool {
    match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(state) => !state.contains(") Z "),
        Err(_) => signal("0", pid),
    }
}

#[cfg(unix)]
pub(super) fn signal(name: &str, pid: &str) -> bool {
    let kill = format!("kill -{name} {pid}");
    Command::new("sh").args(["-c", &kill]).stderr(Stdio::null()).status().unwrap().success()
}
