//! Waiting for a slot, and freeing those of abandoned runs.

mod abandonment;
mod shared_slots;
