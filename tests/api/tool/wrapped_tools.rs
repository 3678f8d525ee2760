//! A handler that passes on the output of `Tool::call` passes on its doubt too.

use aist_client::testing::Script;
use aist_client::{HandlerResult, Tool, ToolContext, ToolOutput};
use serde_json::{Value, json};

use crate::support::bank::{Try, keys_in_doubt, paying_tool};
use crate::support::*;

fn wrapped(inner: Tool) -> Tool {
    Tool::new("work", "", None, move |arguments: Value, context: ToolContext| {
        let inner = inner.clone();
        async move { HandlerResult::Ok(inner.call(arguments, context).await?) }
    })
}

fn twice() -> Script {
    Script::new().call("work", json!({})).call("work", json!({}))
}

#[tokio::test]
async fn the_repeat_is_refused_and_the_model_reads_the_warning_once() {
    for first in [Try::TimesOut, Try::Doubts] {
        let (service, client) = fake(twice()).await;
        let (inner, tries) = paying_tool(&[first]);
        let options = options().tools([wrapped(wrapped(inner))]);
        let task = client.run_task(request(), options).await.unwrap();
        assert_eq!((tries.entries().len(), keys_in_doubt(task.report())), (1, tries.entries()));
        let told = service.tasks()[0].outputs()[0].text().to_owned();
        assert_eq!(told.matches("may have had its effect").count(), 1, "{told}");
    }
}

#[tokio::test]
async fn a_plain_tool_error_or_a_tool_that_only_reads_leaves_no_doubt() {
    for inner in [paying_tool(&[Try::Declines]).0, paying_tool(&[Try::TimesOut]).0.read_only()] {
        let (service, client) = fake(twice()).await;
        client.run_task(request(), options().tools([wrapped(inner)])).await.unwrap();
        assert_eq!(service.tasks()[0].outputs()[1], &ToolOutput::content("receipt"));
    }
}
