//! `run_task` and its relatives.
//!
//! Every run asks for a lease in `start`, and ends in `guard`, whether it returns or is dropped. In
//! between, `driver` polls the task and answers its calls. Only `cancel_run` takes no lease, since it must
//! work while another process has it.

mod cancel;
mod cleanup_report;
mod driver;
mod ending;
mod grace;
mod guard;
mod lifecycle;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod operations;
mod options;
mod owned_run;
mod polling;
mod reclaim;
mod rounds;
mod setup;
mod start;
mod tasks;
mod typed;

pub use options::RunOptions;
pub use polling::Polling;
pub use typed::TypedAnswer;
