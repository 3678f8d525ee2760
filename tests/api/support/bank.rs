//! A tool with a side effect, whose tries end as a test plans them.

use std::future::pending;

use aist_client::{HandlerResult, RunReport, Tool, ToolContext, ToolOutcome, ToolOutput};
use serde_json::Value;

use super::{Log, TICK};

/// How one try ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Try {
    Fails,
    Panics,
    TimesOut,
    /// Returns a tool error.
    Declines,
    /// Returns `ToolOutput::in_doubt`.
    Doubts,
}

/// The tool `work`, and the idempotency key of each of its tries. After the `planned` ones it returns
/// `receipt`.
pub(crate) fn paying_tool(planned: &[Try]) -> (Tool, Log<String>) {
    let tries = Log::new();
    let log = tries.clone();
    let planned = planned.to_vec();
    let tool = Tool::new("work", "", None, move |_: Value, context: ToolContext| {
        let ending = planned.get(log.entries().len()).copied();
        log.push(context.idempotency_key().into());
        async move {
            match ending {
                None => HandlerResult::Ok(ToolOutput::content("receipt")),
                Some(Try::Fails) => Err("the line broke".into()),
                Some(Try::Panics) => panic!("the line broke"),
                Some(Try::TimesOut) => pending().await,
                Some(Try::Doubts) => {
                    Ok(ToolOutput::in_doubt("the bank is silent").with_reason("silent"))
                }
                Some(Try::Declines) => {
                    Ok(ToolOutput::error("the bank is busy").with_reason("busy"))
                }
            }
        }
    });
    (tool.timeout(10 * TICK), tries)
}

/// How each reported try ended, and whether that left it in doubt.
pub(crate) fn outcomes(report: &RunReport) -> Vec<(ToolOutcome, bool)> {
    report.calls().iter().map(|call| (call.outcome, call.is_in_doubt)).collect()
}

pub(crate) fn keys_in_doubt(report: &RunReport) -> Vec<String> {
    report.calls_in_doubt().map(|call| call.idempotency_key.clone()).collect()
}
