//! An unofficial client for the AiST Agent API. It is built from the service's public docs and from
//! public clients, and has not yet been tried on the live service.
//!
//! [`Client::run_task`] creates a task, polls it, runs your closures when the model calls a tool,
//! and returns the finished task.
//!
//! ```
//! use aist_client::{Client, RunOptions, TaskRequest, Tool, text_input};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Weather {
//!     /// The city's name.
//!     city: String,
//! }
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! # let script = aist_client::testing::Script::new()
//! #     .call("get_weather", serde_json::json!({ "city": "Moscow" }))
//! #     .reply_with(|task| task.outputs()[0].text().into());
//! # let service = aist_client::testing::FakeService::start(script).await;
//! # let (base_url, token, assistant_id) = (service.url(), service.token(), 1);
//! let client = Client::new(base_url, token)?;
//! let weather = Tool::typed("get_weather", "Current weather in a city.", |args: Weather| async move {
//!     format!("21 °C in {}", args.city)
//! })
//! .read_only(); // It has no side effect, so the model may repeat a call that failed.
//! let request = TaskRequest::new(assistant_id, [text_input("What's the weather in Moscow?")]);
//! let task = client.run_task(request, RunOptions::new().tools([weather])).await?;
//! println!("{}", task.error_for_status()?.text());
//! # Ok(()) }
//! ```
//!
//! Tools can also be a [`HandlerMap`] of handlers by name, for definitions that are in the request. Four
//! [options](RunOptions) limit a run:
//!
//! ```
//! use aist_client::{
//!     CancellationToken, Client, HandlerMap, Result, RunOptions, Task, TaskRequest, ToolDefinition, ToolOutput,
//!     text_input,
//! };
//! use std::time::Duration;
//!
//! async fn ask_the_time(client: &Client, stop: CancellationToken) -> Result<Task> {
//!     let request = TaskRequest::new(1, [text_input("What time is it?")])
//!         .client_tools([ToolDefinition::new("get_time", "The current time.", None)]);
//!     let options = RunOptions::new()
//!         .tools(HandlerMap::new().on("get_time", |(): ()| async { "12:00" }))
//!         .max_rounds(5) // Default: 10 rounds of calls.
//!         .timeout(Duration::from_secs(120)) // Default: none.
//!         .cancellation_token(stop) // Default: none. Dropping the future stops the run too.
//!         // Default: a call that has no handler ends the run with an error.
//!         .on_missing_tool(|call| async move { ToolOutput::error(format!("there is no `{}`", call.name)) });
//!     client.run_task(request, options).await
//! }
//! ```
//!
//! To test such a function, see [the wiremock test](#testing-with-wiremock) below.
//!
//! A run that ends early or is dropped cancels its task, and a lost request or reply never makes it
//! run a handler or create a task twice. Await [`Client::wait_for_cleanup`] before the program exits.
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | Share a client within the account's five slots | [`Client`], [`ClientBuilder::max_active_tasks`] |
//! | Write a tool | [`Tool`], [`Handler`], [`ToolOutput`] |
//! | Give tools per-user state | [`RunOptions::state`], [`ToolContext`] |
//! | Approve, refuse or defer calls | [`Tool::guard`], [`Verdict`] |
//! | Limit, stop or watch a run | [`RunOptions`], [`Event`] |
//! | Read the answer, and ask on | [`Task`], [`Turn`] |
//! | See a run's calls in doubt, and its cost | [`RunReport`] |
//! | Get the answer as a Rust value | [`Client::run_typed`] |
//! | Send and fetch files | [`Client::upload_file`], [`Client::download_file`] |
//! | Act on a failure | [`Error`], [`Cleanup`], [`RetryPolicy`] |
//! | Go on after a crash or a deploy | [`journal`], [`RunOptions::key`], [`RunOptions::detach_token`] |
//! | Find, cancel, repair or erase stored runs | [`journal`], [`Tool::reconcile`] |
//!
//! The package's `docs` folder has the manual.
//!
//! # Testing with wiremock
//!
//! Here the task reads as interrupted once, and then as completed. For less set-up, see [`testing`].
//!
//! ```
//! # use aist_client::{Client, HandlerMap, RunOptions, TaskRequest, text_input};
//! use serde_json::json;
//! use wiremock::matchers::{body_json, method, path};
//! use wiremock::{Mock, MockServer, ResponseTemplate};
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! let server = MockServer::start().await;
//! let task = |status| {
//!     let calls = json!([{ "id": "c1", "name": "get_time" }]);
//!     ResponseTemplate::new(200).set_body_json(json!({ "uuid": "t1", "status": status, "pending_tool_calls": calls }))
//! };
//! Mock::given(path("/api/tasks")).respond_with(task("pending")).mount(&server).await;
//! Mock::given(method("GET")).respond_with(task("interrupted")).up_to_n_times(1).mount(&server).await;
//! Mock::given(method("GET")).respond_with(task("completed")).mount(&server).await;
//! Mock::given(body_json(json!({ "tool_results": [{ "id": "c1", "content": "12:00" }] })))
//!     .respond_with(ResponseTemplate::new(200))
//!     .expect(1)
//!     .mount(&server)
//!     .await;
//!
//! let options = RunOptions::new()
//!     .tools(HandlerMap::new().on("get_time", |(): ()| async { "12:00" }))
//!     .poll_interval(std::time::Duration::from_millis(10));
//! let request = TaskRequest::new(1, [text_input("Time?")]);
//! Client::new(server.uri(), "test-token")?.run_task(request, options).await?;
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! None is on by default, and `cargo doc` shows only those that are on. Each item that needs one says so.
//!
//! | Feature | Module | What it adds |
//! |---|---|---|
//! | `sqlite`, `postgres` | [`journal`] | Runs that survive a crash. Both need Rust 1.94 |
//! | `mcp` | [`mcp`] | The tools of MCP servers |
//! | `chat` | [`chat`] | The same tools on any chat-completions model |
//! | `testing` | [`testing`] | A fake service for your tests |
//!
// A link to a module that is not built leads to the table above.
#![cfg_attr(not(any(feature = "sqlite", feature = "postgres")), doc = "[`journal`]: #features")]
#![cfg_attr(not(feature = "mcp"), doc = "[`mcp`]: #features")]
#![cfg_attr(not(feature = "chat"), doc = "[`chat`]: #features")]
#![cfg_attr(not(feature = "testing"), doc = "[`testing`]: #features")]
#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    warn(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::print_stderr,
        clippy::print_stdout,
        clippy::string_slice,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

mod answer;
mod client;
mod context;
mod error;
mod http;
mod lease;
mod recovery;
mod run;
mod task;
mod text;
mod tool;

#[cfg(feature = "chat")]
pub mod chat;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub mod journal;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "testing")]
pub mod testing;

pub use client::{Client, ClientBuilder, Download, Upload};
pub use context::{Event, EventOrigin, RunId};
pub use error::{Cleanup, Error, ErrorKind, Result};
pub use http::{Progress, RetryPolicy};
pub use run::{Polling, RunOptions, TypedAnswer};
/// The version of `schemars` that [`Tool::typed`] needs, for a program that has another or none.
///
/// ```
/// #[derive(serde::Deserialize, aist_client::schemars::JsonSchema)]
/// #[schemars(crate = "aist_client::schemars")]
/// struct Weather {
///     city: String,
/// }
/// ```
pub use schemars;
pub use task::{
    Item, ReportedCall, Resolution, RunReport, SearchResult, Task, TaskFile, TaskRequest,
    TaskStatus, ToolCall, ToolDefinition, ToolOutcome, ToolOutput, ToolResult, Turn, text_input,
};
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    Handler, HandlerMap, HandlerResult, IntoToolOutput, Json, Tool, ToolContext, ToolSet, Verdict,
};

/// Compiles and runs the manual's code as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/failures.md")]
    mod failures {}
    #[doc = include_str!("../docs/connections.md")]
    mod connections {}
    #[doc = include_str!("../docs/tools.md")]
    mod tools {}
    #[doc = include_str!("../docs/report.md")]
    mod report {}
    #[doc = include_str!("../docs/answers.md")]
    mod answers {}
    #[doc = include_str!("../docs/recipes.md")]
    mod recipes {}
    #[doc = include_str!("../docs/events.md")]
    mod events {}
    #[doc = include_str!("../docs/journal.md")]
    mod journal {}
    #[doc = include_str!("../docs/operating.md")]
    mod operating {}
    #[doc = include_str!("../docs/mcp.md")]
    mod mcp {}
    #[doc = include_str!("../docs/chat.md")]
    mod chat {}
    #[doc = include_str!("../docs/files.md")]
    mod files {}
    #[doc = include_str!("../docs/performance.md")]
    mod performance {}
    #[doc = include_str!("../docs/testing.md")]
    mod testing {}
}
