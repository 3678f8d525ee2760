//! What every layer knows of the run that it works for: its id, its events, its spans, and its
//! reason to stop.

mod event;
mod run_context;
mod run_id;
mod stop;
pub(crate) mod telemetry;

pub use event::{Event, EventOrigin, ToolOutcome};
pub(crate) use run_context::{Controls, RunContext};
pub use run_id::RunId;
pub(crate) use stop::StopReason;
