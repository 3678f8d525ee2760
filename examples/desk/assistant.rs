//! The scripted assistant: it refunds, and mails the customer if that went through.

use std::time::Duration;

use aist_client::ToolOutput;
use aist_client::testing::Script;
use serde_json::json;

pub(crate) fn script() -> Script {
    Script::new().then(|task| {
        let numbers: Vec<u32> =
            task.question().split(' ').filter_map(|word| word.parse().ok()).collect();
        let [order, euros] = numbers[..] else {
            return Script::new().reply("Your refund was approved, and is on its way.");
        };
        // The slow tickets come last, so that the others are done when the worker is killed.
        let pause = Duration::from_secs(matches!(order, 2 | 3).into());
        Script::new().think(pause).call("refund", json!({ "order": order, "euros": euros })).then(
            move |task| {
                if task.last_output().is_some_and(ToolOutput::is_error) {
                    return Script::new().reply("A colleague has to approve this refund.");
                }
                Script::new().call("mail", json!({ "order": order })).reply("Refunded.")
            },
        )
    })
}
