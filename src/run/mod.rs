//! `run_task` and its relatives. Start with `run_task.rs`, which has a whole run from top to bottom.

mod cleanup;
mod cleanup_report;
mod driver;
mod ending;
mod options;
mod polling;
mod rounds;
mod run_task;
mod state;
mod typed;

pub use options::RunOptions;
pub use polling::Polling;
pub use typed::TypedAnswer;
