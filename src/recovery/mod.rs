//! Going on after a failure: the wait before the next attempt, a caught panic, and a poisoned lock.

mod delays;
mod locking;
mod panic;

pub(crate) use delays::growing_delays;
pub(crate) use locking::locked;
pub(crate) use panic::{catch_panic, ignore_panic};
