//! Behaviour through the public API, over real HTTP. One file per behaviour, and one binary for all,
//! since linking is most of the time that tests take.

mod chat_context;
mod chat_cycle;
mod chat_live;
mod chat_provider;
mod chat_quirks;
mod chat_stopping;
mod cleanup;
mod configuration;
mod conformance;
mod context;
mod downloads;
mod error_bodies;
mod events;
mod examples;
mod execution;
mod fake_service;
mod fault_property;
mod guards;
mod hostile_replies;
mod polling;
mod reading_tasks;
mod restarts;
mod retries;
mod rounds;
mod routes;
mod run_cycle;
mod slots;
mod stopping;
mod stored_formats;
mod support;
mod threads;
mod token_refresh;
mod typed_schemas;
mod uploads;
mod validation;
