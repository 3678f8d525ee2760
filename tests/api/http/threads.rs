//! Everything can be shared between threads, and every future can be spawned.

use aist_client::chat::{ChatOptions, Conversation, OpenAiCompatible};
use aist_client::testing::{FakeService, Script};
use aist_client::{
    Client, ClientBuilder, Download, Error, Event, HandlerMap, RunOptions, Task, TaskRequest, Tool,
    ToolContext, Upload,
};
use serde_json::json;

use crate::support::*;

/// Checked by the compiler.
fn assert_shareable<T: Send + Sync + 'static>() {}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_works_in_a_spawned_task() {
    assert_shareable::<(Client, ClientBuilder, Upload, Download, Error, Event)>();
    assert_shareable::<(RunOptions, Tool, HandlerMap, ToolContext, Task, TaskRequest)>();
    assert_shareable::<(ChatOptions, Conversation, OpenAiCompatible, FakeService, Script)>();

    let (service, client) = fake(one_call()).await;
    let work = tokio::spawn(async move {
        let file = client.upload_bytes("a.txt", "abc").send().await?.file().unwrap();
        let mut copy = Vec::new();
        client.download_file(&file).to_writer(&mut copy).await?;
        let folder = tempfile::tempdir().unwrap();
        client.download_file(&file).to_path(folder.path().join("a.txt")).await?;

        let tool = work_tool().0;
        let output = tool.call(json!({}), ToolContext::new()).await?;
        let [resumed, answered, canceled] = [
            client.create_task(&request()).await?,
            client.create_task(&request()).await?,
            client.create_task(&request()).await?,
        ];
        client.resume_task(&resumed.uuid, options().tools([tool])).await?;
        let calls = client.get_task(&answered.uuid).await?.pending_tool_calls;
        let results =
            calls.iter().map(|call| aist_client::ToolResult::new(&call.id, output.clone()));
        client.submit_tool_results(&answered.uuid, results).await?;
        client.cancel_task(&canceled.uuid, "enough").await?;
        client.cancel_interrupted_tasks("enough").await?;
        client.wait_for_cleanup().await;
        Ok::<_, Error>(copy)
    });
    assert_eq!(work.await.unwrap().unwrap(), b"abc");
    assert_eq!(statuses(&service), ["completed", "completed", "canceled"]);
}

#[test]
fn one_client_works_from_two_current_thread_runtimes() {
    let runtimes = [(); 2]
        .map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let (_service, client) = runtimes[0].block_on(fake(Script::new()));
    for runtime in runtimes.iter().cycle().take(4) {
        runtime
            .block_on(
                client.run_task(request(), options().timeout(500 * TICK).cleanup_timeout(TICK)),
            )
            .unwrap();
    }
}
