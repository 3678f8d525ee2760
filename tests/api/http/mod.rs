//! One request: its connection, its retries and its reply.

mod error_bodies;
mod hostile_replies;
mod odd_replies;
mod retries;
mod threads;
mod token_refresh;
