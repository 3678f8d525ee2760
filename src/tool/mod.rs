//! Tools, and the dispatcher that runs them: calls in, results out. No HTTP.

mod answer;
mod answering;
mod attempt;
mod checked_handler;
mod context;
mod declaration;
mod dispatch;
mod guard;
mod handler;
mod ledger;
mod mend;
mod output;
mod reading;
mod repeats;
mod round;
mod schema;
mod set;
mod settings;
mod store;
mod takeover;
mod trace;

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
#[cfg(feature = "chat")]
pub(crate) use mend::{as_object, resolve_name};
pub use output::{HandlerResult, IntoToolOutput, Json};
pub(crate) use round::{AfterGuards, Flow, Round};
pub(crate) use schema::Schema;
#[cfg(feature = "mcp")]
pub(crate) use schema::with_explicit_containers;
pub use set::{HandlerMap, ToolSet};
pub(crate) use settings::{LoopSettings, OnFault, loop_setters};
pub(crate) use store::{CallStore, Deferral};
