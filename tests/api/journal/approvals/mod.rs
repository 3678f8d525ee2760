//! Deferred calls, and their approval.

mod deciding;
mod in_doubt;
