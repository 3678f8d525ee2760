//! Settings for a connection to an MCP server.

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::child::Launcher;
use super::connection::Connection;
use super::http::Endpoint;
use super::server::{McpServer, ToolSettings};
use super::session::{Target, Transport};
use crate::error::Result;
use crate::http::{BaseUrl, NO_TIME_LIMIT, Settings, Token, certificate_setters};
use crate::text::unquoted;
use crate::tool::ToolContext;

/// Builds an [`McpServer`].
///
/// Needs the feature `mcp`.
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
    http: Settings,
    startup_timeout: Duration,
    restarts: bool,
    tools: ToolSettings,
}

impl Default for McpServerBuilder {
    fn default() -> Self {
        Self {
            token: SecretString::default(),
            http: Settings {
                request_timeout: NO_TIME_LIMIT,
                follows_own_redirects: true,
                ..Settings::default()
            },
            startup_timeout: Duration::from_secs(20),
            restarts: false,
            tools: ToolSettings::default(),
        }
    }
}

impl McpServer {
    /// Starts a server as a child process, with the default settings.
    ///
    /// # Errors
    ///
    /// As [`McpServerBuilder::spawn`].
    pub async fn spawn(command: Command) -> Result<Self> {
        Self::builder().spawn(command).await
    }

    /// Connects to a server over streamable HTTP, with the default settings.
    ///
    /// # Errors
    ///
    /// As [`McpServerBuilder::connect`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }

    /// Starts a connection with settings of your own.
    pub fn builder() -> McpServerBuilder {
        McpServerBuilder::default()
    }
}

impl McpServerBuilder {
    /// Sends this bearer token to a server over HTTP. Default: none.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = token.into().into();
        self
    }

    /// Sends this header, such as `X-Api-Key`, to a server over HTTP. Its value stays out of logs and
    /// errors. A second call with the same name replaces the first.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.http.headers.push((name.into(), value.into().into()));
        self
    }

    certificate_setters!();

    /// Whether the next call starts a child again once it has died, up to five times a minute. A call
    /// that was under way is never sent again. Default: `false`, since a new child has lost its state.
    pub fn restart(mut self, restart: bool) -> Self {
        self.restarts = restart;
        self
    }

    /// How long the server may take to start, and to list its tools. Default: 20 s. A call may take
    /// five minutes, unless you set [`Tool::timeout`](crate::Tool::timeout).
    pub fn startup_timeout(mut self, limit: Duration) -> Self {
        self.startup_timeout = limit;
        self
    }

    /// Picks tools by the server's names for them. Default: all.
    pub fn only(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tools.picked = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Puts `prefix`, such as `files_`, before each tool's name, to keep servers apart.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.tools.prefix = prefix.into();
        self
    }

    /// Whether a tool that the server calls read-only or idempotent is marked
    /// [`read_only`](crate::Tool::read_only) or [`idempotent`](crate::Tool::idempotent), and so may run
    /// again after a timeout or a crash. Default: `false`.
    pub fn trust_hints(mut self, trust: bool) -> Self {
        self.tools.trusts_hints = trust;
        self
    }

    /// Called with each result as the protocol has it, with the images and other binary content
    /// that the model gets only a note of. It must not block; a panic in it is ignored. A second
    /// call replaces the first.
    pub fn on_result(
        mut self,
        observer: impl Fn(&Value, &ToolContext) + Send + Sync + 'static,
    ) -> Self {
        self.tools.on_result = Some(Arc::new(observer));
        self
    }

    /// Starts `command`, and talks to it over its standard input and output. It leads a process group
    /// of its own.
    ///
    /// It gets the variables that `command` sets, and inherits only harmless ones, such as `PATH`, `HOME` and
    /// `LANG`. Pass on an API key or `HTTPS_PROXY` with [`Command::env`].
    ///
    /// # Errors
    ///
    /// [`Mcp`](crate::ErrorKind::Mcp), with the end of its standard error, if it cannot be started,
    /// ends, or stays silent.
    pub async fn spawn(self, command: Command) -> Result<McpServer> {
        let name = command.get_program().to_string_lossy().into();
        self.open(name, Transport::Stdio(Launcher::new(command))).await
    }

    /// Connects over streamable HTTP. A redirect is followed only with 307 or 308, and within the
    /// URL's origin.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a URL, token, header or certificate that cannot be
    /// used, and [`Mcp`](crate::ErrorKind::Mcp) if the server refuses or stays silent.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<McpServer> {
        let token = Token::parse(self.token.expose_secret())?;
        let url = unquoted(url.as_ref());
        // Only for the name: a base URL loses its last slash, and a server may need that.
        let name = format!("{:?}", BaseUrl::parse(url, "MCP server's URL")?);
        let endpoint = Endpoint::new(url, token.as_ref(), &self.http)?;
        self.open(name, Transport::Http(endpoint)).await
    }

    async fn open(self, name: String, transport: Transport) -> Result<McpServer> {
        let target = Target { name, transport, startup_timeout: self.startup_timeout };
        Ok(McpServer::new(Box::pin(Connection::open(target, self.restarts)).await?, self.tools))
    }
}

impl fmt::Debug for McpServerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServerBuilder")
            .field("only", &self.tools.picked)
            .field("prefix", &self.tools.prefix)
            .finish_non_exhaustive()
    }
}
