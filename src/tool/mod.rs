//! Tools, and the dispatcher that runs them: calls in, results out. No HTTP.

mod action;
mod context;
mod contract;
mod dispatch;
mod guard;
mod handler;
mod mend;
mod output;
mod report;
mod schema;
mod set;
mod settings;

pub use context::ToolContext;
pub use contract::Tool;
pub(crate) use dispatch::{Dispatcher, Round};
pub use guard::Verdict;
pub use handler::Handler;
#[cfg(feature = "chat")]
pub(crate) use mend::{as_object, resolve_name};
pub use output::{HandlerResult, IntoToolOutput, Json};
pub use set::{HandlerMap, ToolSet};
pub(crate) use settings::{LoopSettings, loop_setters};
