//! A *lease* is the right to work on one task. It holds the run's slot, and is told what the run does.
//!
//! This folder says what a lease is, and has the kind that lives in memory. The journal has the kind
//! that lives in a database. `run/` works the same with both, while `tool/` asks whether calls can wait for a
//! person.

mod contract;
mod driven_tasks;
mod memory;
mod nesting;
mod slots;

#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) use contract::{AmendError, Grant};
pub(crate) use contract::{CancelOutcome, CleanupSettings, Lease, Leases, Release, TaskState};
pub(crate) use memory::MemoryLeases;
pub(crate) use nesting::Nesting;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) use nesting::Queued;
