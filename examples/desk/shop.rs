//! The desk's one tool. A file stands for the bank, and outlives the worker.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aist_client::{HandlerResult, Resolution, RunOptions, Tool, ToolCall, ToolContext, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

const MOST_EUROS_WITHOUT_APPROVAL: u32 = 100;
/// The bank pays this one, and its confirmation never arrives.
pub(crate) const UNCONFIRMED: &str = "refunded order 2";

#[derive(Clone)]
pub(crate) struct Bank(PathBuf);

#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u32,
    euros: u32,
}

async fn refund(refund: Refund, context: ToolContext) -> HandlerResult<String> {
    let receipt = format!("refunded order {}", refund.order);
    let mut file =
        OpenOptions::new().create(true).append(true).open(&context.state::<Bank>()?.0)?;
    file.write_all(format!("{} {receipt}\n", context.idempotency_key()).as_bytes())?;
    println!("  bank: {receipt}");
    if receipt == UNCONFIRMED {
        std::future::pending::<()>().await;
    }
    Ok(receipt)
}

async fn check_refund(call: ToolCall, context: ToolContext) -> HandlerResult<Verdict> {
    let refund = Refund::deserialize(call.arguments)?;
    // In this shop, each customer has one order, with the same number.
    let owner = format!("customer-{}/", refund.order);
    Ok(if !context.key().is_some_and(|key| key.starts_with(&owner)) {
        Verdict::refuse("that order is another customer's")
    } else if refund.euros > MOST_EUROS_WITHOUT_APPROVAL {
        Verdict::defer("sent for approval")
    } else {
        Verdict::allow()
    })
}

async fn ask_the_bank(_: ToolCall, context: ToolContext) -> HandlerResult<Resolution> {
    let mut payments = context.state::<Bank>()?.payments()?.into_iter();
    let receipt =
        payments.find(|(key, _)| key == context.idempotency_key()).map(|(_, receipt)| receipt);
    println!("  reconciled: the bank says {receipt:?}");
    Ok(receipt.map_or_else(Resolution::did_not_happen, Resolution::happened))
}

impl Bank {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self(folder.join("bank.txt"))
    }

    pub(crate) fn options(&self) -> RunOptions {
        let refund = Tool::typed("refund", "Refunds an order.", refund)
            .guard(check_refund)
            .reconcile(ask_the_bank);
        RunOptions::new()
            .tools([refund])
            .state(self.clone())
            .poll_interval(Duration::from_millis(100))
    }

    /// Each payment's idempotency key and receipt.
    pub(crate) fn payments(&self) -> io::Result<Vec<(String, String)>> {
        let text = if self.0.exists() { fs::read_to_string(&self.0)? } else { String::new() };
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        Ok(lines.map(|(key, receipt)| (key.into(), receipt.into())).collect())
    }
}
