//! The scripted assistant: it refunds what a message asks for, and counts the messages before it.

use aist_client::ToolOutput;
use aist_client::testing::Script;
use serde_json::json;

pub(crate) fn script() -> Script {
    Script::new().then(|task| {
        let question = task.question();
        let earlier = task.request.turns.len();
        if question.starts_with("Approved") {
            return Script::new().reply("Your refund was approved, and is on its way.");
        }
        let numbers: Vec<u32> = question.split(' ').filter_map(|word| word.parse().ok()).collect();
        let [order, euros] = numbers[..] else {
            return Script::new().reply(format!("Noted, as message {}.", earlier + 1));
        };
        Script::new().call("refund", json!({ "order": order, "euros": euros })).reply_with(|task| {
            let is_deferred = task.last_output().is_some_and(ToolOutput::is_error);
            if is_deferred { "A colleague has to approve this refund." } else { "Refunded." }.into()
        })
    })
}
