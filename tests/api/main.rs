//! Behaviour through the public API, over real HTTP. One file per behaviour, and one binary for all,
//! since linking is most of the time that tests take.

mod configuration;
mod error_bodies;
mod examples;
mod fake_service;
mod reading_tasks;
mod routes;
mod run_cycle;
mod stopping;
mod stored_formats;
mod support;
