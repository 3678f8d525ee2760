//! Tools, and the dispatcher that runs them: calls in, results out. No HTTP.

mod answer;
mod attempt;
mod checked_handler;
mod context;
mod declaration;
mod dispatch;
mod guard;
mod handler;
mod mend;
mod output;
mod report;
mod round;
mod schema;
mod set;
mod settings;

pub use context::ToolContext;
pub use declaration::Tool;
pub(crate) use dispatch::Dispatcher;
pub use guard::Verdict;
pub use handler::Handler;
#[cfg(feature = "chat")]
pub(crate) use mend::{as_object, resolve_name};
pub use output::{HandlerResult, IntoToolOutput, Json};
pub(crate) use round::{Round, RoundLedger};
#[cfg(feature = "mcp")]
pub(crate) use schema::with_explicit_containers;
pub use set::{HandlerMap, ToolSet};
pub(crate) use settings::{LoopSettings, loop_setters};
