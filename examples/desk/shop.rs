//! The desk's tools. A file stands for the bank and the mail server, and outlives the worker.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aist_client::{HandlerResult, RunOptions, Tool, ToolCall, ToolContext, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

const MOST_EUROS_WITHOUT_APPROVAL: u32 = 100;
/// In a slow shop, these happen but their confirmations never arrive.
const UNCONFIRMED: [&str; 2] = ["mailed order 2", "refunded order 3"];

#[derive(Clone)]
pub(crate) struct Shop {
    file: PathBuf,
    is_slow: bool,
}

#[derive(Debug)]
pub(crate) struct Effect {
    pub(crate) key: String,
    pub(crate) what: String,
}

#[derive(Deserialize, JsonSchema)]
struct Refund {
    order: u32,
    euros: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Mail {
    order: u32,
}

async fn refund(refund: Refund, context: ToolContext) -> HandlerResult<String> {
    let what = format!("refunded order {}", refund.order);
    context.state::<Shop>()?.perform(context.idempotency_key(), what).await
}

async fn needs_approval(call: ToolCall, _: ToolContext) -> HandlerResult<Verdict> {
    let is_large = Refund::deserialize(call.arguments)?.euros > MOST_EUROS_WITHOUT_APPROVAL;
    Ok(if is_large { Verdict::defer("sent for approval") } else { Verdict::allow() })
}

/// The mail server drops a message whose key it has seen, so this may run again.
async fn mail(mail: Mail, context: ToolContext) -> HandlerResult<String> {
    let (shop, key) = (context.state::<Shop>()?, context.idempotency_key());
    match shop.effects()?.into_iter().find(|effect| effect.key == key) {
        Some(sent) => Ok(sent.what),
        None => shop.perform(key, format!("mailed order {}", mail.order)).await,
    }
}

impl Shop {
    pub(crate) fn new(folder: &Path, is_slow: bool) -> Self {
        Self { file: folder.join("effects.txt"), is_slow }
    }

    pub(crate) fn options(&self) -> RunOptions {
        let tools = [
            Tool::typed("refund", "Refunds an order.", refund).guard(needs_approval),
            Tool::typed("mail", "Tells the customer of the refund.", mail).idempotent(),
        ];
        RunOptions::new().tools(tools).state(self.clone()).poll_interval(Duration::from_millis(100))
    }

    pub(crate) fn effects(&self) -> io::Result<Vec<Effect>> {
        let text = if self.file.exists() { fs::read_to_string(&self.file)? } else { String::new() };
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        Ok(lines.map(|(key, what)| Effect { key: key.into(), what: what.into() }).collect())
    }

    /// Whether a slow shop has come to wait for all the confirmations that never arrive.
    pub(crate) fn is_stuck(&self) -> io::Result<bool> {
        let effects = self.effects()?;
        Ok(UNCONFIRMED.iter().all(|what| effects.iter().any(|effect| effect.what == *what)))
    }

    async fn perform(&self, key: &str, what: String) -> HandlerResult<String> {
        let mut file = OpenOptions::new().create(true).append(true).open(&self.file)?;
        file.write_all(format!("{key} {what}\n").as_bytes())?;
        println!("  {what}");
        if self.is_slow && UNCONFIRMED.contains(&what.as_str()) {
            std::future::pending::<()>().await;
        }
        Ok(what)
    }
}
