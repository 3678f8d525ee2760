//! The tools of MCP servers (feature `mcp`).
//!
//! They are ordinary [`Tool`](crate::Tool)s, so validation, guards, timeouts, events and the journal
//! apply to them in both loops.
//!
//! ```no_run
//! use aist_client::RunOptions;
//! use aist_client::mcp::McpServer;
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! let mut command = std::process::Command::new("mcp-server-filesystem");
//! command.arg("/srv/notes");
//! let options = RunOptions::new().tools(McpServer::spawn(command).await?.tools().await?);
//! # Ok(()) }
//! ```

mod builder;
mod child;
mod connection;
mod content;
mod environment;
mod http;
mod inbox;
mod listing;
mod post;
mod request_failure;
mod server;
mod session;

pub use builder::McpServerBuilder;
pub use server::McpServer;
