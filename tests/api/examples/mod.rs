//! The examples, run as a user would.

mod conformance;
mod running;
