//! Settings for a connection to an MCP server.

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::connection::Connection;
use super::{McpServer, Shared};
use crate::error::Result;
use crate::http::Token;
use crate::tool::ToolContext;

type OnResult = Arc<dyn Fn(&Value, &ToolContext) + Send + Sync>;

/// Builds an [`McpServer`].
///
/// ```no_run
/// # #[tokio::main] async fn main() -> aist_client::Result<()> {
/// let issues = aist_client::mcp::McpServer::builder()
///     .token("my-token")
///     .only(["search", "read"])
///     .prefix("issues_")
///     .connect("https://tracker.example/mcp")
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct McpServerBuilder {
    token: SecretString,
    pub(super) startup_timeout: Duration,
    pub(super) picked: Option<Vec<String>>,
    pub(super) prefix: String,
    pub(super) trusts_hints: bool,
    pub(super) on_result: Option<OnResult>,
}

impl Default for McpServerBuilder {
    fn default() -> Self {
        Self {
            token: SecretString::default(),
            startup_timeout: Duration::from_secs(20),
            picked: None,
            prefix: String::new(),
            trusts_hints: false,
            on_result: None,
        }
    }
}

impl McpServerBuilder {
    /// Sends this bearer token to a server over HTTP. Default: none.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = token.into().into();
        self
    }

    /// How long the server may take to start, and to list its tools. Default: 20 s. A call has no
    /// limit until you set [`Tool::timeout`](crate::Tool::timeout).
    pub fn startup_timeout(mut self, limit: Duration) -> Self {
        self.startup_timeout = limit;
        self
    }

    /// Picks tools by the server's names for them. Default: all.
    pub fn only(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.picked = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Puts `prefix`, such as `files_`, before each tool's name, to keep servers apart.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Whether a tool that the server calls read-only or idempotent is
    /// [idempotent](crate::Tool::idempotent), and so may run again after a crash. Default: `false`.
    pub fn trust_hints(mut self, trust: bool) -> Self {
        self.trusts_hints = trust;
        self
    }

    /// Called with each result as the protocol has it, with the images and other binary content
    /// that the model gets only a note of. It must not block; a panic in it is ignored. A second
    /// call replaces the first.
    pub fn on_result(
        mut self,
        observer: impl Fn(&Value, &ToolContext) + Send + Sync + 'static,
    ) -> Self {
        self.on_result = Some(Arc::new(observer));
        self
    }

    /// Starts `command`, and talks to it over its standard input and output. It inherits the
    /// environment, except for `AIST_TOKEN`.
    ///
    /// # Errors
    ///
    /// [`Mcp`](crate::ErrorKind::Mcp), with the end of its standard error, if it cannot be started,
    /// ends, stays silent, or writes anything but the protocol to its output.
    pub async fn spawn(self, command: Command) -> Result<McpServer> {
        let connection = Connection::spawn(command, self.startup_timeout).await?;
        Ok(McpServer(Arc::new(Shared { connection, settings: self })))
    }

    /// Connects over streamable HTTP. No redirect is followed.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a URL or a token that cannot be used, and
    /// [`Mcp`](crate::ErrorKind::Mcp) if the server refuses or stays silent.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<McpServer> {
        let token = Token::parse(self.token.expose_secret())?;
        let connection =
            Connection::connect(url.as_ref().trim(), token, self.startup_timeout).await?;
        Ok(McpServer(Arc::new(Shared { connection, settings: self })))
    }
}

impl fmt::Debug for McpServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServerBuilder")
            .field("only", &self.picked)
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
