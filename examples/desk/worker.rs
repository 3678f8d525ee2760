//! The application. The journal and the key are all that it needs to be crash-safe.

use std::path::Path;
use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::{ClientBuilder, TaskRequest, text_input};
use futures_util::future::join_all;

use crate::shop::Shop;

/// Each ticket's order, and the euros to refund.
const TICKETS: [(u32, u32); 4] = [(1, 20), (2, 35), (3, 15), (4, 900)];

pub(crate) async fn open_journal(folder: &Path) -> aist_client::Result<Journal> {
    // Far shorter than the default, so that the example does not wait long for the dead worker.
    Ok(Journal::open(folder.join("runs.db")).await?.takeover_after(Duration::from_secs(2)))
}

pub(crate) async fn work(folder: &Path, is_slow: bool) -> anyhow::Result<()> {
    let client = ClientBuilder::from_env()?
        .journal(open_journal(folder).await?)
        .max_active_tasks(5)
        .build()?;
    let shop = Shop::new(folder, is_slow);

    join_all(TICKETS.map(async |(order, euros)| {
        let ticket = format!("ticket-{order}");
        let request =
            TaskRequest::new(1, [text_input(format!("Refund order {order} with {euros} euros"))]);
        match client.run_task(request, shop.options().key(&ticket)).await {
            Ok(task) => println!("  {ticket}: {}", task.text()),
            Err(error) => println!("  {ticket}: error: {error}"),
        }
    }))
    .await;
    Ok(())
}
