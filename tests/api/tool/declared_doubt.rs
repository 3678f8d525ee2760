//! `ToolOutput::in_doubt` is a tool error that leaves its call in doubt.

use aist_client::{ToolContext, ToolOutcome, ToolOutput};
use serde_json::json;

use crate::support::bank::{Try, keys_in_doubt, outcomes, paying_tool};
use crate::support::*;

#[tokio::test]
async fn the_run_goes_on_and_the_model_reads_the_text_with_a_warning() {
    let (service, client) = fake(one_call()).await;
    let (tool, tries) = paying_tool(&[Try::Doubts, Try::Doubts]);
    let task = client.run_task(request(), options().tools([tool.clone()])).await.unwrap();
    assert_eq!(outcomes(task.report()), [(ToolOutcome::ToolError, true)]);
    assert_eq!(keys_in_doubt(task.report()), tries.entries());

    let told = ToolOutput::error("the call may have had its effect: the bank is silent");
    let told = told.with_reason("silent");
    assert_eq!(service.tasks()[0].outputs(), [&told]);
    assert_eq!(tool.call(json!({}), ToolContext::new()).await.unwrap(), told);
}

#[tokio::test]
async fn from_a_tool_that_only_reads_it_is_a_plain_tool_error() {
    let tool = paying_tool(&[Try::Doubts]).0.read_only();
    let output = tool.call(json!({}), ToolContext::new()).await.unwrap();
    assert_eq!(output, ToolOutput::error("the bank is silent").with_reason("silent"));
}
