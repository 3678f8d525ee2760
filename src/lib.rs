//! An unofficial client for the AiST Agent API.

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

mod client;
mod error;
mod event;
mod http;
mod panic;
mod run;
mod stop;
mod task;
mod text;
mod tool;

#[cfg(feature = "chat")]
pub mod chat;
#[cfg(feature = "testing")]
pub mod testing;

pub use client::{Client, ClientBuilder, Download, Upload};
pub use error::{Cleanup, Error, ErrorKind, Result};
pub use event::{Event, ToolOutcome};
pub use http::{Progress, RetryPolicy};
pub use run::{Polling, RunOptions};
pub use task::{
    Item, SearchResult, Task, TaskFile, TaskRequest, TaskStatus, ToolCall, ToolDefinition,
    ToolOutput, ToolResult, Turn, text_input,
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
    #[doc = include_str!("../docs/tools.md")]
    mod tools {}
    #[doc = include_str!("../docs/chat.md")]
    mod chat {}
    #[doc = include_str!("../docs/files.md")]
    mod files {}
    #[doc = include_str!("../docs/performance.md")]
    mod performance {}
}
