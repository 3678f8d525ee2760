//! What every layer knows of the run that it works for: its id, its events, its spans, its report,
//! and its reason to stop.

mod deadline;
mod event;
mod grace;
mod reporter;
mod run_context;
mod run_id;
mod stop;
pub(crate) mod telemetry;

pub use event::{Event, EventOrigin};
pub(crate) use grace::{Grace, Streak};
pub(crate) use run_context::{CallUnderWay, Controls, RunContext, current_runtime};
pub use run_id::RunId;
pub(crate) use stop::StopReason;
