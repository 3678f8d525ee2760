//! The journal. Most tests run on both stores; those on Postgres need `TEST_POSTGRES_URL`, a
//! scratch server on which each makes a database.

/// Declares a test on SQLite and one on Postgres for each `async fn(&Store)`.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::journal::store::Store;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() {
                super::$name(&Store::sqlite()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs a server: set TEST_POSTGRES_URL"]
            async fn postgres() {
                super::$name(&Store::postgres().await).await;
            }
        }
    )*};
}

mod abandonment;
mod approvals;
mod approvals_in_doubt;
mod cancel_outcomes;
mod cancel_races;
mod canceling;
mod canceling_prefixes;
mod connection_urls;
#[cfg(unix)]
mod crashes;
mod creates;
mod database_faults;
mod early_resumes;
mod erase_races;
mod erasing;
#[cfg(unix)]
mod failover;
mod keeping_unknown_calls;
mod keys;
mod managed_servers;
mod mixed_features;
mod opening;
mod outages;
mod owners;
mod recipes;
mod reconciling;
mod refused_cancels;
mod repeated_calls;
#[cfg(unix)]
mod replicas;
mod resolving;
mod rolling_deploy;
mod sabotage;
#[cfg(unix)]
mod server;
#[cfg(unix)]
mod server_logs;
#[cfg(unix)]
mod server_settings;
mod shared_slots;
mod spent_keys;
mod standing_alone;
mod status;
mod store;
mod stored_version;
mod uncertain_calls;
mod unreadable_rows;
mod upkeep;
mod workers;
