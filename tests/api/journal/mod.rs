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

mod approvals;
mod database;
mod database_faults;
mod lease;
mod mixed_features;
mod operate;
mod queue;
mod recipes;
mod sabotage;
#[cfg(unix)]
mod server;
mod store;
mod workers;
