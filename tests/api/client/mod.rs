//! The client's settings, and its methods for single routes.

mod configuration;
mod downloads;
mod listing_tasks;
mod routes;
mod uploads;
