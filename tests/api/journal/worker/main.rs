//! A worker that the journal's tests pause, freeze and kill. Its orders are its one argument.

mod protocol;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use aist_client::journal::Journal;
use aist_client::{
    Client, RetryPolicy, RunOptions, TaskRequest, Tool, ToolContext, Verdict, text_input,
};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tracing::span::{Attributes, Id};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use protocol::{Effect, Orders, Outcome};

const TICK: Duration = Duration::from_millis(10);

static PAUSE_AT: OnceLock<u32> = OnceLock::new();
static STEPS: AtomicU32 = AtomicU32::new(0);
static IS_AFTER_GUARD: AtomicBool = AtomicBool::new(false);

fn step() {
    IS_AFTER_GUARD.store(false, Ordering::Relaxed);
    if PAUSE_AT.get() == Some(&STEPS.fetch_add(1, Ordering::Relaxed)) {
        println!("paused");
        std::io::stdin().lines().next();
    }
}

/// A run reads its task again after a slow guard, and on a loaded machine any guard can be slow. That read
/// is no step, so that each step has the same number in every worker.
fn request_step() {
    if !IS_AFTER_GUARD.load(Ordering::Relaxed) {
        step();
    }
}

/// Makes a step of the moments before each request and after its reply.
struct AroundRequests;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for AroundRequests {
    fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        request_step();
    }

    fn on_record(&self, _: &Id, values: &tracing::span::Record<'_>, _: Context<'_, S>) {
        if format!("{values:?}").contains("http.response") {
            request_step();
        }
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Work {
    n: u32,
}

fn append(path: &Path, entry: &impl Serialize) {
    let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(format!("{}\n", serde_json::json!(entry)).as_bytes()).unwrap();
}

fn options(orders: &Orders) -> RunOptions {
    let effects = orders.folder.join("effects");
    let time = Duration::from_millis(orders.work_ms);
    let work = Tool::typed("work", "", move |Work { n }: Work, context: ToolContext| {
        step();
        let task_uuid = context.task_uuid().unwrap().into();
        let idempotency_key = context.idempotency_key().into();
        append(&effects, &Effect { task_uuid, n, idempotency_key });
        step();
        async move {
            tokio::time::sleep(time).await;
            n.to_string()
        }
    });
    RunOptions::new()
        .tools([if orders.is_idempotent { work.idempotent() } else { work }])
        .poll_interval(TICK)
        .stale_read_grace(3, 10 * TICK)
        .on_event(|_| step())
        .guard(|_, _| async {
            step();
            IS_AFTER_GUARD.store(true, Ordering::Relaxed);
            Ok(Verdict::allow())
        })
}

/// Tries again after a passing failure, as a job queue would.
async fn run(client: &Client, orders: &Orders, key: &str) {
    let options = if key == "unkeyed" { options(orders) } else { options(orders).key(key) };
    loop {
        let error =
            client.run_task(TaskRequest::new(1, [text_input(key)]), options.clone()).await.err();
        let is_unnamed_task = error
            .as_ref()
            .is_some_and(|error| error.may_have_created_task() && error.task_uuid().is_none());
        if is_unnamed_task || !error.as_ref().is_some_and(aist_client::Error::is_transient) {
            let outcome = Outcome {
                key: key.into(),
                error: error.map(|error| error.to_string()),
                is_unnamed_task,
            };
            return append(&orders.folder.join("outcomes"), &outcome);
        }
        tokio::time::sleep(TICK).await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let orders: Orders = serde_json::from_str(&std::env::args().nth(1).unwrap_or_default())?;
    if let Some(step) = orders.pause_at {
        PAUSE_AT.get_or_init(|| step);
        tracing_subscriber::registry()
            .with(AroundRequests.with_filter(filter_fn(|span| span.name() == "request")))
            .init();
    }
    let journal = loop {
        match Journal::open(&orders.journal).await {
            Err(error) if error.is_transient() => tokio::time::sleep(10 * TICK).await,
            opened => break opened?,
        }
    };
    let journal =
        journal.account(&orders.account).takeover_after(Duration::from_millis(orders.takeover_ms));
    let client = Client::builder(&orders.url, &orders.token)
        .retry_policy(RetryPolicy::new().delays(TICK, 10 * TICK))
        .journal(journal)
        .max_active_tasks(5)
        .build()?;
    if let Some(id) = &orders.approve {
        step();
        let error =
            client.approve_call(id, options(&orders)).await.err().map(|error| error.to_string());
        append(
            &orders.folder.join("outcomes"),
            &Outcome { key: id.clone(), error, is_unnamed_task: false },
        );
    }
    join_all(orders.keys.iter().map(|key| run(&client, &orders, key))).await;
    client.wait_for_cleanup().await;
    Ok(())
}
