//! A *lease* is the right to work on one run. It holds the run's slot, stores its ledger, and knows
//! whether it is still the owner.
//!
//! This folder says what a lease is, and has the kind that lives in memory. The journal has the kind
//! that lives in a database. A run works the same with both.

#![cfg_attr(
    not(any(feature = "sqlite", feature = "postgres")),
    expect(dead_code, unreachable_pub, reason = "only a journal reads what a run writes")
)]

mod contract;
mod driven_tasks;
mod memory;
mod slots;

pub(crate) use contract::{
    Entry, Grant, KnownTask, Lease, LeaseAnswer, Leases, NewTask, Obstacle, OwedCancel, Subject,
    TaskState,
};
pub(crate) use memory::MemoryLeases;
