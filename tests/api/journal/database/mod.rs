//! Opening a database, and what may go wrong with it.

mod busy_servers;
mod certificates;
mod connection_urls;
#[cfg(unix)]
mod failover;
mod managed_servers;
mod opening;
mod outages;
#[cfg(unix)]
mod server_logs;
#[cfg(unix)]
mod server_settings;
mod standing_alone;
mod stored_readings;
mod stored_version;
mod unreadable_rows;
