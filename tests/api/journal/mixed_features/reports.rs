//! Holds one run's report against the bank's ledger.

use aist_client::{ReportedCall, RunReport, ToolOutput};

use super::bank::Bank;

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

fn has_receipt(call: &ReportedCall) -> bool {
    text_of(call).starts_with("receipt")
}

fn text_of(call: &ReportedCall) -> &str {
    call.output.as_ref().map_or("", ToolOutput::text)
}
