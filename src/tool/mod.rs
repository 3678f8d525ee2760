//! Tools, and what runs them: calls in, results out. No HTTP.
//!
//! The way of one call: `schedule` starts an `attempt` for it. `dispatch` finds its tool, and `reading` mends its
//! arguments by their `schema`. `repeats` looks in the `ledger` for an earlier try, and decides whether it may run.
//! `checked_handler` then asks the guards and runs the handler. The `response` goes to the `ledger` and the
//! `store`, and `trace` reports it.

// Declaring a tool.
mod context;
mod declaration;
mod guard;
mod handler;
mod output;
mod set;
mod settings;

// Answering a call.
mod attempt;
mod checked_handler;
mod dispatch;
mod ledger;
mod names;
mod reading;
mod repeats;
mod response;
mod round;
mod schedule;
mod store;
mod trace;

// Schemas.
mod schema;

pub use context::ToolContext;
pub use declaration::Tool;
pub(crate) use dispatch::Dispatcher;
pub use guard::Verdict;
pub use handler::Handler;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) use ledger::RepeatLink;
#[cfg(any(test, feature = "chat", feature = "sqlite", feature = "postgres"))]
pub(crate) use ledger::Stage;
pub(crate) use ledger::{CallPosition, CallRecord, Ledger, LedgerRound};
pub use output::{HandlerResult, IntoToolOutput, Json};
pub(crate) use round::{AfterGuards, Flow, Round};
pub(crate) use schema::Schema;
#[cfg(feature = "mcp")]
pub(crate) use schema::with_explicit_containers;
pub use set::{HandlerMap, ToolSet};
pub(crate) use settings::{LoopSettings, OnFault, loop_setters};
pub(crate) use store::{CallStore, Deferral};
#[cfg(feature = "chat")]
pub(crate) use {names::resolve_name, reading::as_object};
