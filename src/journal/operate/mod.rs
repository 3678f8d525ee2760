//! What an operator does to a journal: listing, canceling, settling calls in doubt, erasing and pruning.

mod batches;
mod canceling;
mod compaction;
mod erasure;
mod listing;
mod pruning;
mod revocation;
mod stored_run;
mod unknown_calls;

pub use listing::{RunFilter, RunPage};
pub use stored_run::StoredRun;
pub use unknown_calls::UnknownCall;
