//! Owning a run: keys, crashes and takeovers.

#[cfg(unix)]
mod crashes;
mod creates;
mod early_resumes;
mod keys;
mod owners;
mod reconciling;
mod repeated_calls;
#[cfg(unix)]
mod replicas;
mod reports;
mod rolling_deploy;
mod spent_keys;
mod uncertain_calls;
