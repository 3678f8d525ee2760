//! A *lease* is the right to work on one run. It holds the run's slot, stores its ledger, and knows
//! whether it is still the owner.
//!
//! This folder says what a lease is, and has the kind that lives in memory. The journal has the kind
//! that lives in a database. A run works the same with both. All that it learns of the difference is
//! the [`RoundKind`] in its grant.

#![cfg_attr(
    not(any(feature = "sqlite", feature = "postgres")),
    expect(dead_code, unreachable_pub, reason = "only a journal reads what a run writes")
)]

mod contract;
mod driven_tasks;
mod ledger;
mod memory;
mod slots;

pub(crate) use contract::{
    Entry, Grant, KnownTask, Lease, LeaseAnswer, Leases, NewTask, Obstacle, OwedCancel, Subject,
    TaskState,
};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use ledger::CallState;
#[cfg(not(any(feature = "sqlite", feature = "postgres")))]
pub(crate) use ledger::CallState;
#[cfg(any(feature = "chat", feature = "sqlite", feature = "postgres"))]
pub(crate) use ledger::idempotency_key;
pub(crate) use ledger::{
    CallChange, CallPosition, CallRecord, CallResult, Deferral, History, Ledger, LedgerRound,
    RoundKind,
};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) use ledger::{Repeat, Standing};
pub(crate) use memory::MemoryLeases;
