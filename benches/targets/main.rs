//! Measures the targets in `docs/performance.md`, and fails if a figure passes its limit.
//!
//! `cargo bench -- cpu` runs only the groups whose name holds `cpu`.

mod bare;
mod cpu;
mod growth;
mod heap;
mod journal;
mod lag;
mod memory;
mod operating;
mod reading;
mod repeats;
mod replicas;
mod report;
mod rounds;
mod server;
mod stopping;
mod wall_time;
mod workload;

use std::env;
use std::time::SystemTime;

use aist_client::journal::Journal;
use report::Report;
use server::Server;

/// One thread, so that the server has a core to itself on a two-core machine.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if arguments == ["--serve"] {
        return server::serve().await;
    }
    if let [flag, url, database, account, index] = &arguments[..]
        && flag == "--replica"
    {
        return replicas::work(url, database, account, index.parse()?).await;
    }
    if let [flag, side] = &arguments[..]
        && flag == "--profile"
    {
        return cpu::profile(&Server::spawn()?.url, side).await;
    }
    // `cargo test --all-targets` runs this too, unoptimized and without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let filter = arguments.iter().find(|argument| !argument.starts_with('-'));
    let wants = |group: &str| filter.is_none_or(|filter| group.contains(filter));

    let server = Server::spawn()?;
    let mut report = Report::default();
    if wants("lag") {
        lag::measure(&mut report);
    }
    if wants("reading") {
        reading::measure(&mut report);
    }
    if wants("repeats") {
        repeats::measure(&mut report).await?;
    }
    if wants("wall_time") {
        wall_time::measure(&server.url, &mut report).await?;
    }
    if wants("cpu") {
        cpu::measure(&server.url, &mut report).await?;
    }
    if wants("memory") {
        memory::measure(&server.url, &mut report).await?;
    }
    if wants("stopping") {
        stopping::measure(&server.url, &mut report).await?;
    }
    if wants("growth") {
        growth::measure(&server.url, &mut report).await?;
    }
    if wants("operating") {
        operating::measure_sqlite(&server.url, &mut report).await?;
        if let Ok(database) = env::var("TEST_POSTGRES_URL") {
            operating::measure_postgres(&server.url, &database, &mut report).await?;
        }
    }
    if wants("rounds") {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let journal = Journal::open(folder.path().join("runs.db")).await?;
        rounds::measure(&server.url, journal, "SQLite", &mut report).await?;
        if let Ok(database) = env::var("TEST_POSTGRES_URL") {
            let account = format!("rounds-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_micros());
            let journal = Journal::open(database).await?.account(account);
            rounds::measure(&server.url, journal, "Postgres", &mut report).await?;
        }
    }
    // Last, because they turn tracing on.
    if wants("sqlite") {
        journal::measure(&server.url, &mut report).await?;
    }
    if wants("postgres")
        && let Ok(database) = env::var("TEST_POSTGRES_URL")
    {
        growth::measure_flood(&server.url, &database, &mut report).await?;
        replicas::measure(&server.url, &database, &mut report).await?;
    }
    report.verdict()
}
