//! Holds one run's report against the bank's ledger, and against the service's record of its tasks.

use std::sync::atomic::Ordering::Relaxed;

use aist_client::{ReportedCall, RunReport, TaskStatus, ToolOutput};

use super::bank::Bank;
use super::model::price_of;
use super::shop::Shop;

/// `paid` has the idempotency keys under which the run's own handlers have paid.
pub(super) fn check_report(report: &RunReport, paid: &[String], bank: &Bank) -> Result<(), String> {
    let answered = report.calls().iter().filter(|call| has_receipt(call));
    let answered: Vec<_> = answered.map(|call| &call.idempotency_key).collect();
    let in_doubt: Vec<_> = report.calls_in_doubt().map(|call| &call.idempotency_key).collect();
    if let Some(key) = paid.iter().find(|key| !answered.contains(key) && !in_doubt.contains(key)) {
        return Err(format!("{key} was paid, and is neither answered nor in doubt"));
    }
    if let Some(key) = answered.iter().find(|key| bank.find(key).is_none()) {
        return Err(format!("{key} has a receipt, and was not paid"));
    }
    if let Some(key) = answered.iter().find(|key| in_doubt.contains(key)) {
        return Err(format!("{key} has a receipt, and is still in doubt"));
    }
    let is_warned = |call: &ReportedCall| text_of(call).contains("effect");
    let mut reads = report.calls().iter().filter(|call| call.tool == "ReadOnly");
    match reads.find(|call| call.is_in_doubt || is_warned(call)) {
        Some(call) => Err(format!("{} only reads, and is in doubt", call.id)),
        None => Ok(()),
    }
}

/// `seen_ended` has the uuids of the tasks that the run or its clean-up has found to be over.
pub(super) fn check_costs(
    report: &RunReport,
    seen_ended: &[String],
    shop: &Shop,
) -> Result<(), String> {
    let counted: u32 = report.cost().unwrap_or_default().to_string().parse().unwrap();
    let twice = shop.costs_counted.fetch_or(counted, Relaxed) & counted;
    if twice != 0 {
        return Err(format!("the cost {twice} is in two reports"));
    }
    let mut expected = 0;
    for task in shop.service.tasks() {
        if task.status == TaskStatus::COMPLETED && seen_ended.contains(&task.uuid) {
            let price = price_of(&task.uuid);
            if !report.turns().iter().any(|turn| turn.cost() == Some(price.into())) {
                return Err(format!("{} was seen completed, and its turn is lost", task.uuid));
            }
            expected += price;
        }
    }
    if counted == expected { Ok(()) } else { Err(format!("the cost should be {expected}")) }
}

fn has_receipt(call: &ReportedCall) -> bool {
    text_of(call).starts_with("receipt")
}

fn text_of(call: &ReportedCall) -> &str {
    call.output.as_ref().map_or("", ToolOutput::text)
}
