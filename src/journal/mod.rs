//! Crash-safe runs (features `sqlite` and `postgres`).
//!
//! Give the client a [`Journal`] and the run a [key](crate::RunOptions::key). Calling `run_task`
//! again with that key then goes on with the same task, after `kill -9`, a deploy, or on another
//! replica. A call runs at most once unless its tool is marked as safe to repeat, and a
//! call whose outcome is unknown is [reported](crate::ErrorKind::OutcomeUnknown).
//!
//! ```no_run
//! use aist_client::journal::Journal;
//! use aist_client::{ClientBuilder, RunOptions, TaskRequest, text_input};
//!
//! # #[tokio::main] async fn main() -> aist_client::Result<()> {
//! let journal = Journal::open("sqlite://runs.db").await?;
//! let client = ClientBuilder::from_env()?.journal(journal).max_active_tasks(5).build()?;
//!
//! let request = TaskRequest::new(1, [text_input("Refund order 17.")]);
//! let task = client.run_task(request, RunOptions::new().key("ticket-4711")).await?;
//! # Ok(()) }
//! ```
//!
//! # Invariants
//!
//! The *owner* of a run is the one holder of its lease. No two leases have the same name.
//!
//! 1. **A key names at most one task** in its account, and a task has at most one record.
//! 2. **Write first.** "Creating" is committed before the create is sent, the uuid before the first
//!    poll, "started" after the guards and before the handler, and a result before it is submitted.
//! 3. **One owner.** An owner's writes are conditional on its name, which a takeover replaces. It checks the
//!    name before a handler, a submit and a cancel, and does none of them once it has lost it. Only a run with
//!    no key still cancels when the database cannot be asked. An operator's writes, such as those of
//!    `cancel_run`, need no ownership.
//! 4. **A live owner keeps its run**, however long its handler takes. One heartbeat for each
//!    [`Journal::open`] renews all its runs, by the database's clock. It skips a locked row, so an owner can lose
//!    a run whose row someone else locks for longer than `takeover_after`.
//! 5. **A slot is held from "creating" until the task is known to have ended.** It is also freed when the reply
//!    to the create is lost, and when the service refuses the cancel for `abandon_after`. A cancel that is owed
//!    is recorded, so that another process can finish it.
//! 6. **No token is stored.** Arguments, results, answers and error messages are.
//! 7. **A commit whose reply is lost changes no outcome.** Any write can be sent again, and its
//!    writer can tell its own work from another's.
//! 8. **Nothing is stuck or hidden.** From every stored state, some call of the public API reaches an
//!    end, and whatever needs a person is in a listing. One unreadable row never fails another row.
//! 9. **A call that has started is in doubt until it is settled.** The journal stores what the rule on
//!    repeats decides, and only a person can add to that. Erasing, pruning and forgetting settle nothing.
//!    While a call is in doubt and has no live owner, it is in `unknown_calls`.
//! 10. **A run stands alone.** Its locked row, refused write or failing cancel holds up no other run, beyond
//!     the slot that it has. Each retry for a locked row takes a connection for a moment, so when someone else
//!     locks many rows at once, other runs slow down by seconds. Values reach the database only as bound parameters.

mod approvals;
mod database;
mod handle;
mod heartbeat;
mod lease;
mod lease_status;
mod leases;
mod names;
mod operate;
mod ownership;
mod paging;
mod queue;
mod states;
mod stored;
mod transitions;

pub use approvals::{DeferredCall, DeferredPage};
pub use handle::Journal;
pub use operate::{RunFilter, RunPage, StoredRun, UnknownCall};
pub use states::{DeferredState, RunState};
pub use stored::{CallState, StoredCall};
