//! One request: its connection, its retries and its reply.

mod client_certificates;
mod encodings;
mod error_bodies;
mod hostile_replies;
#[cfg(target_os = "linux")]
mod large_results;
mod limits;
mod odd_replies;
#[cfg(unix)]
mod proxies;
mod request_ids;
mod retries;
mod threads;
mod tls;
mod token_refresh;
