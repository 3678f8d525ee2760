//! A number in an argument keeps its value, or the call is refused.

use aist_client::{Json, Tool, ToolContext};
use serde_json::{Value, json};
use wiremock::matchers::method;
use wiremock::{Mock, ResponseTemplate};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Wait {
    seconds: Vec<u32>,
}

#[tokio::test]
async fn a_whole_number_with_a_point_is_an_integer_where_one_is_wanted() {
    let handler = |wait: Wait| async move { Json(json!({ "seconds": wait.seconds })) };
    let integers = json!({ "type": "array", "items": { "type": "integer" } });
    for tool in [
        Tool::typed("wait", "", handler),
        Tool::new("wait", "", json!({}), handler),
        echo_tool(json!({ "properties": { "seconds": integers } })),
    ] {
        let call = async |seconds| {
            echoed(&tool.call(json!({ "seconds": [seconds] }), ToolContext::new()).await.unwrap())
        };
        assert_eq!(call(30.0).await.unwrap().to_string(), r#"{"seconds":[30]}"#);
        assert!(call(30.5).await.is_err());
    }
    let tool = echo_tool(json!({ "properties": { "ratio": { "type": "number" } } }));
    let output = tool.call(json!({ "ratio": 1.0 }), ToolContext::new()).await.unwrap();
    assert_eq!(output.text(), r#"{"ratio":1.0}"#);
}

#[tokio::test]
async fn an_integer_that_would_be_rounded_is_refused() {
    for (number, is_kept) in [
        ("123456789012345678901", false),
        ("-100000000000000000001", false),
        ("18446744073709551615", true),
        ("6.022e23", true),
        ("\"123456789012345678901\"", true),
    ] {
        let object = format!(r#"{{"n": {number}}}"#);
        for arguments in [json!(object).to_string(), object.clone()] {
            let (server, client) = polled_as([task("completed")]).await;
            let calls = json!([{ "id": "a", "name": "work", "arguments": "ARGUMENTS" }]);
            let body = interrupt(&calls).to_string().replace("\"ARGUMENTS\"", &arguments);
            let reply = ResponseTemplate::new(200).set_body_raw(body, "application/json");
            Mock::given(method("GET"))
                .respond_with(reply)
                .with_priority(1)
                .up_to_n_times(1)
                .mount(&server)
                .await;
            let (tool, runs) = work_tool();
            client.run_task(request(), options().tools([tool])).await.unwrap();
            let expected = Vec::from_iter(is_kept.then(|| object.parse::<Value>().unwrap()));
            assert_eq!(runs.entries(), expected, "{arguments}");
        }
    }
}
