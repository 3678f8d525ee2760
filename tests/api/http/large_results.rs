//! When the service refuses results for their size, the error says whose they are and how to cut them.

use aist_client::{Cleanup, Tool};
use serde_json::json;
use wiremock::matchers::path;
use wiremock::{Mock, ResponseTemplate};

use crate::support::*;

#[tokio::test]
async fn a_413_names_the_tool_with_the_largest_result_its_size_and_the_option() {
    let calls = json!([{ "id": "a", "name": "work" }, { "id": "b", "name": "functions.dump" }]);
    let (server, client) = polled_as([interrupt(&calls)]).await;
    let page = "<html><head><title>413 Request Entity Too Large</title></head></html>";
    Mock::given(path("/api/tasks/t1/tool-results"))
        .respond_with(ResponseTemplate::new(413).set_body_raw(page, "text/html"))
        .mount(&server)
        .await;
    let tools = [work_tool().0, Tool::typed("dump", "", |(): ()| async { "x".repeat(5000) })];
    let error = client.run_task(request(), options().tools(tools)).await.unwrap_err();
    assert_eq!((error.status(), error.cleanup()), (Some(413), Cleanup::Confirmed));
    assert_mentions(error, &["`dump`", "5000 bytes", "`max_result_bytes`"]);
}
