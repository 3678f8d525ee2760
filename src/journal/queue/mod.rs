//! Waiting for a slot, or for another owner.
//!
//! Runs queue inside their client, and only the first of them asks for a slot. Clients queue in the
//! table of waiters, and go to the back with each slot that they get. A keyed run also has a row in the
//! table `aist_journal_queue`, where it is told if its key is dealt with elsewhere.

mod place;
mod tables;
mod waiting;
mod watcher;

pub(super) use place::{QueuePlace, Reclaiming};
pub(super) use tables::{note_unfinished_run, queued_runs, tell_queued_runs};
pub(super) use watcher::Watcher;
