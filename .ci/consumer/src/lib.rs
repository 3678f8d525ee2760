//! A shop's assistant: one task per request, on a shared client.

/// The install script copies this module from the manual.
#[rustfmt::skip]
pub mod browser;
mod refund;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aist_client::{Client, Error, ErrorKind, RunOptions, Task, TaskRequest, text_input};
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use tokio::sync::mpsc;

pub use refund::{Approval, Customer};

const ASSISTANT_ID: u64 = 1;

struct App {
    client: Client,
    options: RunOptions,
    customers: HashMap<u64, Arc<Customer>>,
}

/// `POST /customers/{id}/ask` takes a question, and gives the answer.
pub fn router(
    client: Client,
    options: RunOptions,
    customers: HashMap<u64, Arc<Customer>>,
    approver: mpsc::Sender<Approval>,
) -> Router {
    let options = options.tools([refund::tool()]).state(approver).timeout(Duration::from_secs(120));
    let app = Arc::new(App { client, options, customers });
    Router::new().route("/customers/{id}/ask", post(ask)).with_state(app)
}

async fn ask(
    State(app): State<Arc<App>>,
    Path(id): Path<u64>,
    question: String,
) -> Result<String, StatusCode> {
    let customer = app.customers.get(&id).ok_or(StatusCode::NOT_FOUND)?;
    let request = TaskRequest::new(ASSISTANT_ID, [text_input(question)]);
    let options = app.options.clone().state(Arc::clone(customer));
    let outcome = app.client.run_task(request, options).await;
    Ok(outcome.and_then(Task::error_for_status).map_err(|error| status_of(&error))?.text())
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::Handler { .. } => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::Timeout { .. } => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::BAD_GATEWAY,
    }
}
