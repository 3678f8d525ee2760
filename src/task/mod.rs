//! The wire's types, and the report of a run. No I/O.

mod call;
mod definition;
mod item;
mod lenient;
mod outcome;
pub(crate) mod php;
mod report;
mod request;
mod result;
mod snapshot;
mod status;
mod turn;
#[cfg(feature = "chat")]
mod usage;

pub use call::ToolCall;
pub use definition::ToolDefinition;
pub use item::{Item, SearchResult, TaskFile, text_input};
pub use outcome::ToolOutcome;
pub(crate) use report::SharedReport;
pub use report::{ReportedCall, RunReport};
pub use request::TaskRequest;
pub(crate) use result::Doubt;
pub use result::{Resolution, ToolOutput, ToolResult};
pub use snapshot::Task;
pub use status::TaskStatus;
pub use turn::Turn;

pub(crate) use lenient::number;
#[cfg(feature = "chat")]
pub use usage::Usage;
