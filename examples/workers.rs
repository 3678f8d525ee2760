//! Keyed runs as jobs of an apalis queue, on the same Postgres as the journal. The queue delivers
//! each job at least once, and the journal runs each tool call at most once.
//!
//! ```sh
//! export DATABASE_URL=$(.ci/postgres start /tmp/workers-db)   # or any Postgres of yours
//! cargo run --example workers
//! .ci/postgres stop /tmp/workers-db
//! ```

#[path = "common/exit.rs"]
mod exit;

use std::process::{self, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use aist_client::journal::Journal;
use aist_client::testing::{FakeService, Script};
use aist_client::{CancellationToken, Client, RunOptions, TaskRequest, Tool, text_input};
use anyhow::{Context, ensure};
use apalis::prelude::{AbortError, Attempt, BoxDynError, Data, TaskId, TaskSink, WorkerBuilder};
use apalis_postgres::{Config, PgPool, PostgresStorage};
use serde_json::json;

const JOBS: u32 = 6;

struct App {
    client: Client,
    options: RunOptions,
    deliveries: AtomicU32,
    finished: AtomicU32,
    shutdown: CancellationToken,
}

async fn answer_ticket(
    question: String,
    id: TaskId,
    attempt: Attempt,
    app: Data<Arc<App>>,
) -> Result<(), BoxDynError> {
    app.deliveries.fetch_add(1, Relaxed);
    let request = TaskRequest::new(1, [text_input(&question)]);
    let task = match app.client.run_task(request, app.options.clone().key(id.to_string())).await {
        Ok(task) => task,
        Err(error) if error.is_key_spent() => return Err(AbortError::new(error).into()),
        // The next delivery goes on with the same task.
        Err(error) => return Err(error.into()),
    };
    println!("{question}, delivery {}: {}", attempt.current(), task.text());

    // As if the worker had died before it could acknowledge the job.
    if attempt.current() == 1 {
        return Err("the acknowledgement was lost".into());
    }
    if app.finished.fetch_add(1, Relaxed) + 1 == JOBS {
        app.shutdown.cancel();
    }
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    exit::exit_code(run().await)
}

async fn run() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL")
        .context("set DATABASE_URL; the top of examples/workers.rs shows how")?;
    // The fake service's tasks end with this process, so each start has its own account and queue.
    let name = format!("example-{}-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs(), process::id());
    let journal = Journal::open(&url).await?.account(&name);
    let service =
        FakeService::start(Script::new().call("refund", json!({})).reply("Refunded.")).await;

    let refunds = Arc::new(AtomicU32::new(0));
    let shutdown = CancellationToken::new();
    let counter = Arc::clone(&refunds);
    let refund = Tool::typed("refund", "Refunds the order.", move |(): ()| {
        counter.fetch_add(1, Relaxed);
        async {}
    });
    let app = Arc::new(App {
        client: service.client_builder().journal(journal).max_active_tasks(5).build()?,
        options: RunOptions::new()
            .tools([refund])
            .poll_interval(Duration::from_millis(100))
            .detach_token(shutdown.clone()),
        deliveries: AtomicU32::new(0),
        finished: AtomicU32::new(0),
        shutdown: shutdown.clone(),
    });

    let pool = PgPool::connect(&url).await?;
    PostgresStorage::setup(&pool).await?;
    let mut queue = PostgresStorage::new(&pool).with_config(Config::default().queue(&name));
    for ticket in 1..=JOBS {
        queue.push(format!("Ticket {ticket}")).await?;
    }

    // A deploy: the runs detach, their jobs go back to the queue, and the worker ends.
    let stop = async move {
        shutdown.run_until_cancelled(tokio::signal::ctrl_c()).await.transpose()?;
        shutdown.cancel();
        Ok::<_, std::io::Error>(())
    };
    let worker = WorkerBuilder::new(name.as_str())
        .backend(queue)
        .data(Arc::clone(&app))
        .build(answer_ticket);
    worker.run_until(stop).await?;
    app.client.wait_for_cleanup().await;

    let deliveries = app.deliveries.load(Relaxed);
    let refunds = refunds.load(Relaxed);
    println!(
        "{JOBS} jobs, {deliveries} deliveries, {} tasks, {refunds} refunds",
        service.tasks().len()
    );
    ensure!(refunds <= JOBS, "a refund was repeated");
    Ok(())
}
