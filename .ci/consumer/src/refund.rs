//! A tool with a side effect, behind a person's approval.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use aist_client::{HandlerResult, Tool, ToolCall, ToolContext, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};

const LARGEST_UNAPPROVED: u32 = 100;

#[derive(Default)]
pub struct Customer {
    pub refunded: AtomicU32,
}

/// A question for the person on duty.
pub struct Approval {
    pub amount: u32,
    pub decision: oneshot::Sender<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    /// In whole euros.
    amount: u32,
}

pub fn tool() -> Tool {
    Tool::typed("refund", "Pays money back to the customer.", pay).guard(approve)
}

async fn pay(refund: Refund, context: ToolContext) -> HandlerResult<String> {
    context.state::<Arc<Customer>>()?.refunded.fetch_add(refund.amount, Ordering::Relaxed);
    Ok(format!("refunded {}", refund.amount))
}

async fn approve(call: ToolCall, context: ToolContext) -> HandlerResult<Verdict> {
    let Refund { amount } = Refund::deserialize(call.arguments)?;
    if amount <= LARGEST_UNAPPROVED {
        return Ok(Verdict::allow());
    }
    let (decision, decided) = oneshot::channel();
    context.state::<mpsc::Sender<Approval>>()?.send(Approval { amount, decision }).await?;
    Ok(if decided.await? { Verdict::allow() } else { Verdict::refuse("the refund was declined") })
}
