//! Listing, canceling, resolving, erasing and pruning.

mod cancel_outcomes;
mod cancel_races;
mod canceling;
mod canceling_prefixes;
mod erase_races;
mod erasing;
mod keeping_unknown_calls;
mod refused_cancels;
mod resolving;
mod status;
mod upkeep;
#[cfg(target_os = "linux")]
mod without_a_temporary_folder;
